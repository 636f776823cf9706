// Controls that change the view. A page is drawn anew from its URL after every change.
"use strict";

const MOST_OPTIONS_AT_FIRST = 100;

let drawPage;
let drawings = 0;

/** `build` gives the page's content, and may give a function to call once it is in place. */
function startPage(build) {
  drawPage = async () => {
    const drawing = ++drawings;
    const { content, placed } = await build();
    if (drawing !== drawings) return;
    const { dataset, selectionStart } = document.activeElement;
    const main = document.querySelector("main");
    const top = scrollY;
    fill(main, content);
    const focused = [...main.querySelectorAll("[data-control]")].find((each) => each.dataset.control === dataset.control);
    focused?.focus({ preventScroll: true });
    if (selectionStart) focused?.setSelectionRange(selectionStart, selectionStart);
    scrollTo(scrollX, top);
    await placed?.();
  };
  addEventListener("view", () => changeView({}));
  changeView({});
}

function changeView(changes) {
  setView(changes, { undoable: true });
  return drawPage().catch(showFailure);
}

const field = (title, ...content) =>
  el("div", { class: "field", role: "group", "aria-label": title }, el("small", {}, title), content);

function chip(id, text, pressed, changes) {
  const attributes = { type: "button", "data-control": id, "aria-pressed": pressed };
  return el("button", { ...attributes, click: () => changeView(changes) }, text);
}

/** One of a few. `options` holds [value, text]. */
function choice(title, name, options, chosen) {
  const chips = options.map(([value, text]) => chip(`${name}=${value}`, text, value === chosen, { [name]: value }));
  return field(title, el("div", { class: "chips joined" }, chips));
}

/** Any but none. While all are on, a click picks that one alone. */
function several(title, name, values, chosen, textOf = (value) => value) {
  const all = values.every((value) => chosen.includes(value));
  const after = (value) => {
    const others = chosen.filter((each) => each !== value);
    return all ? [value] : !chosen.includes(value) ? [...chosen, value] : others.length ? others : values;
  };
  const chips = values.map((value) => chip(`${name}=${value}`, textOf(value), chosen.includes(value), { [name]: after(value) }));
  return field(title, el("div", { class: "chips" }, chips, !all && chip(name, "all", null, { [name]: values })));
}

/** `options` holds [value, text], or [title, options] for a group. */
function menu(title, name, options, chosen, alsoChanged = {}) {
  const option = ([value, text]) =>
    Array.isArray(text)
      ? el("optgroup", { label: value }, text.map(option))
      : new Option(text, value, false, value === chosen);
  const change = ({ target }) => changeView({ ...alsoChanged, [name]: target.value });
  // Laying out thousands of options takes as long as a chart, so they wait until they are wanted.
  const atFirst = options.length > MOST_OPTIONS_AT_FIRST ? options.filter(([value]) => value === chosen) : options;
  const complete = ({ currentTarget: select }) => select.length < options.length && fill(select, options.map(option));
  const attributes = { "aria-label": title, "data-control": name, change, focus: complete, pointerdown: complete };
  return field(title, el("select", attributes, atFirst.map(option)));
}

function searchField() {
  const input = ({ target }) => changeView({ q: target.value || null });
  const attributes = { type: "search", "aria-label": "Search", "data-control": "q", placeholder: "Benchmark or parameter" };
  return field("Search", el("input", { ...attributes, value: view.get("q"), input }));
}

const table = (classes, titles, rows) =>
  el("table", { class: classes }, el("thead", {}, el("tr", {}, titles.map((title) => el("th", {}, title)))), el("tbody", {}, rows));

const heading = (title, remark) => el("h2", {}, title, " ", el("small", {}, remark));
