// Zooming in a flame graph. It is one stop for Tab, and the arrow keys move within it.
"use strict";

function enlivenFlame(flame) {
  const frames = [...flame.querySelectorAll("li > button")];
  const sides = [...flame.querySelectorAll(".chips button")];
  const readout = flame.querySelector("[role=status]");
  const usualSide = flame.dataset.side;
  // A function that this side never called has no width.
  const isShown = (frame) => frame?.offsetWidth > 0;
  const makeTheStop = (stop) => frames.forEach((frame) => (frame.tabIndex = frame === stop ? 0 : -1));

  const show = () => {
    const chosen = frames[Number(view.get("frame"))] ?? frames[0];
    for (const { parentElement: item } of frames) item.classList.toggle("zoomed", item.contains(chosen));
    flame.dataset.side = sides.find(({ value }) => value === view.get("widths"))?.value ?? usualSide;
    for (const side of sides) side.setAttribute("aria-pressed", side.value === flame.dataset.side);
    makeTheStop(chosen);
  };
  const change = (changes) => {
    setView(changes, { undoable: true });
    show();
  };
  const framesIn = (list) => [...(list?.children ?? [])].map((item) => item.firstElementChild).filter(isShown);
  const move = (event) => {
    const frame = event.target;
    const beside = framesIn(frame.closest("ul"));
    const targets = {
      ArrowLeft: beside[beside.indexOf(frame) - 1],
      ArrowRight: beside[beside.indexOf(frame) + 1],
      ArrowUp: frames.find((each) => each === frame.closest("ul").previousElementSibling),
      ArrowDown: framesIn(frame.nextElementSibling)[0],
      Home: frames[0],
    };
    if (!(event.key in targets) || event.altKey || event.metaKey) return;
    event.preventDefault();
    makeTheStop(targets[event.key] ?? frame);
    targets[event.key]?.focus();
  };

  frames.forEach((frame, number) => {
    frame.addEventListener("click", () => change({ frame: number || null }));
    frame.addEventListener("keydown", move);
    for (const event of ["pointerenter", "focus"]) frame.addEventListener(event, () => (readout.textContent = frame.title));
  });
  for (const side of sides) side.addEventListener("click", () => change({ widths: side.value }));
  addEventListener("view", show);
  show();
}

document.querySelectorAll(".flame").forEach(enlivenFlame);
