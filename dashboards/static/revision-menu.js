// A menu of revisions, which can be searched by hash, tag, date and subject.
"use strict";

const FEWEST_TO_SEARCH = 12;
const MOST_MATCHES = 12;

function revisionText({ name, label, date, subject }) {
  const title = name.startsWith(label) ? label : `${label} (${name.slice(0, 7)})`;
  return [title, day(date), subject.slice(0, 72)].filter(Boolean).join(" · ");
}

/** Each revision is offered once, under the first of `lines` that has it. */
function revisionMenu(title, key, lines, chosen, alsoChanged = {}) {
  const offered = new Map();
  const groups = lines.map((line) => {
    const own = line.revisions.filter(({ name }) => !offered.has(name)).reverse();
    for (const each of own) offered.set(each.name, each);
    return [line.branch, own.map((each) => [each.name, revisionText(each)])];
  }).filter(([, options]) => options.length);
  const control = menu(title, key, groups.length > 1 ? groups : groups[0][1], chosen, alsoChanged);
  if (offered.size < FEWEST_TO_SEARCH) return control;
  const choose = ({ name }) => changeView({ ...alsoChanged, [key]: name });
  control.classList.add("searchable");
  control.append(revisionSearch(title, [...offered.values()], choose));
  return control;
}

function revisionSearch(title, revisions, choose) {
  const list = el("div", { class: "matches card", hidden: "" });
  const attributes = { type: "search", placeholder: "Find", "aria-label": `Find a revision: ${title}`, "data-control": `find ${title}` };
  const box = el("input", attributes);
  const show = () => {
    const found = revisions.filter((each) => hasWords(searchedText(each), box.value));
    // Safari gives no focus to a button that is pressed, and the list would close under it.
    const entry = (each) =>
      el("button", { type: "button", tabindex: -1, mousedown: (event) => event.preventDefault(), click: () => choose(each) }, revisionText(each));
    const rest = found.length > MOST_MATCHES ? `${found.length - MOST_MATCHES} more match` : !found.length && "No measured revision matches";
    fill(list, found.slice(0, MOST_MATCHES).map(entry), rest && el("small", { role: "status" }, rest));
    list.hidden = !box.value.trim();
  };
  const keydown = (event) => {
    const stops = [box, ...(list.hidden ? [] : list.querySelectorAll("button"))];
    const at = stops.indexOf(event.target);
    const move = { ArrowDown: at + 1, ArrowUp: at - 1, Escape: 0 }[event.key];
    if (event.key === "Enter" && at === 0) stops[1]?.click();
    if (move === undefined) return;
    if (event.key !== "Escape") event.preventDefault();
    stops[move]?.focus();
  };
  const focusout = ({ currentTarget, relatedTarget }) => (list.hidden ||= !currentTarget.contains(relatedTarget));
  return el("span", { input: show, keydown, focusout }, box, list);
}
