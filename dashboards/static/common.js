// What every page needs. These are classic scripts, since a page on disk may not import modules.
"use strict";

const { root: ROOT, built: BUILT } = document.documentElement.dataset;
document.documentElement.classList.add("script");

// ---- Building pages. Text only ever becomes text nodes.

function el(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined && value !== null) node.setAttribute(name, value);
  }
  return fill(node, ...children);
}

function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

const statusLabel = (kind, text) => el("span", { class: `status ${kind}` }, text);
const unique = (values) => [...new Set(values)];

function showFailure(error) {
  const notice = el("p", { class: "notice", role: "alert" }, error.message);
  (document.querySelector("#chart") ?? document.querySelector("main")).replaceChildren(notice);
}

// ---- The view, which lives in the URL.

const view = new URLSearchParams(location.search);

let lastChanged;

/** Back undoes a change that is `undoable`. All the letters of one search are one change. */
function setView(changes, { undoable = false } = {}) {
  const before = String(view);
  for (const [name, values] of Object.entries(changes)) {
    if (Array.isArray(values) || values === null) view.delete(name);
    if (Array.isArray(values)) values.forEach((value) => view.append(name, value));
    else if (values !== null) view.set(name, values);
  }
  if (String(view) === before) return;
  const changed = Object.keys(changes).join();
  const isNew = undoable && !(changed === "q" && lastChanged === "q");
  if (undoable) lastChanged = changed;
  history[isNew ? "pushState" : "replaceState"](null, "", `?${view}${location.hash}`);
}

addEventListener("popstate", () => {
  const restored = new URLSearchParams(location.search);
  if (String(restored) === String(view)) return;
  for (const name of unique(view.keys())) view.delete(name);
  restored.forEach((value, name) => view.append(name, value));
  lastChanged = null;
  dispatchEvent(new Event("view"));
});

const wordsOf = (query) => (query ?? "").toLowerCase().replaceAll("'", "").split(/\s+/).filter(Boolean);
const hasWords = (text, query) => wordsOf(query).every((word) => text.toLowerCase().replaceAll("'", "").includes(word));
const searchedText = ({ name, label, date, subject }) => `${name} ${label} ${day(date)} ${subject}`;

const pageUrl = (page, query) => `${ROOT}${page}.html?${new URLSearchParams(query)}`;

// ---- Data.

const scripts = new Map();
const provided = new Map();
const provide = (name, content) => provided.set(name, content);

function loadScript(path) {
  if (!scripts.has(path)) {
    const missing = new Error("This site has no such data. The link may be out of date.");
    const loading = new Promise((resolve, reject) =>
      document.head.append(el("script", { src: ROOT + path, load: resolve, error: () => reject(missing) })),
    );
    scripts.set(path, loading);
  }
  return scripts.get(path);
}

async function load(...parts) {
  const path = parts.map((part) => encodeURIComponent(part).replace(/^\./, "_")).join("/");
  await loadScript(`data/${path}.js?${BUILT}`);
  return provided.get(path);
}

// A cell holds a value, one of these, or NaN if it was never measured.
const FAILED = Infinity;
const SKIPPED = -Infinity;

function bytesOf(text) {
  const raw = atob(text);
  const bytes = new Uint8Array(raw.length);
  for (let i = 0; i < raw.length; i++) bytes[i] = raw.charCodeAt(i);
  return bytes.buffer;
}

/** See report/site/encoding.py. */
function decode([width, text, runs]) {
  const Floats = width === 4 ? Float32Array : Float64Array;
  const values = new Floats(bytesOf(text));
  if (!runs) return values;
  const ends = new Uint32Array(bytesOf(runs));
  return values.reduce((all, value, i) => all.fill(value, ends[i - 1], ends[i]), new Floats(ends.at(-1)));
}

/** A cell holds its level wherever a value was measured. */
function decodeCells(encoded) {
  const measured = decode(encoded.measured);
  return { measured, cells: decode(encoded.levels).map((level, i) => (Number.isFinite(measured[i]) ? level : measured[i])) };
}

async function loadProject(key) {
  const catalog = await load("catalog");
  const project = key ? catalog.find((each) => each.key === key) : catalog[0];
  if (!project) throw new Error("This site has no such project. The link may be out of date.");
  return project;
}

async function loadLine(project, id) {
  const data = await load(project.key, "lines", id);
  data.line ??= {
    ...project.lines.find((line) => line.id === id),
    ...data,
    revisions: data.revisions.map(([name, label, date, subject]) => ({ name, label, date, subject })),
  };
  return data.line;
}

function columnOf(line, name) {
  const matches = (each) => each.name === name || each.label === name;
  const exact = line.revisions.findIndex(matches);
  if (exact >= 0 || line.package || !(name?.length > 6)) return exact;
  return line.revisions.findIndex((each) => each.name.startsWith(name));
}

// ---- Words.

const SCALES = new Map([
  ["seconds", [[1, "s"], [1e-3, "ms"], [1e-6, "µs"], [1e-9, "ns"]]],
  ["bytes", [[1e9, "GB"], [1e6, "MB"], [1e3, "kB"], [1, "B"]]],
]);
const ROUGH = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

function scaleFor(value, unit) {
  const scales = SCALES.get(unit) ?? [[1, unit === "unit" ? "" : unit]];
  return scales.find(([factor]) => Math.abs(value) >= factor * 0.9995) ?? scales.at(-1);
}

function quantity(value, unit) {
  if (!Number.isFinite(value)) return value === FAILED ? "failed" : value === SKIPPED ? "skipped" : "not measured";
  const [factor, name] = scaleFor(value, unit);
  return `${(Math.abs(value / factor) >= 100 ? WHOLE : ROUGH).format(value / factor)} ${name}`.trim();
}

/** For a tick. */
const briefly = (value, unit) => (value && SCALES.has(unit) ? quantity(value, unit) : COMPACT.format(value));

function cellLabel(value, unit) {
  if (Number.isFinite(value)) return quantity(value, unit);
  if (value === FAILED) return statusLabel("failing", "Failed");
  return value === SKIPPED ? statusLabel("skipped", "Skipped") : statusLabel("never", "Not measured");
}

const counted = (count, noun) => `${WHOLE.format(count)} ${noun}${count === 1 ? "" : "s"}`;
// A parameter is its name, its value, and a short form of the value.
const paramsText = (params) => params.map(([name, , short]) => `${name}=${short}`).join(", ");
const exactParams = (params) => params.map(([name, value]) => `${name}=${value}`).join(", ");
const day = (date) => (date && new Date(date).toJSON()?.slice(0, 10)) || "";

function revisionLink(project, line, x) {
  const { name, label } = line.revisions[x];
  const href = project.commitUrl && !line.package ? project.commitUrl + name : null;
  return el(href ? "a" : "span", { class: "rev", href }, label);
}

function commandBox(project, ...words) {
  const quoted = (word) => (/^[\w.+/-]+$/.test(word) ? word : `'${word.replaceAll("'", `'"'"'`)}'`);
  const text = ["stepwatch", ...words, ...(project.listed ? ["--project", project.name] : [])].map(quoted).join(" ");
  return el("div", { class: "command" }, el("code", {}, text), el("button", { class: "copy", type: "button" }, "Copy"));
}

// ---- Theme, copying and the visitor's clock.

const DARK = matchMedia("(prefers-color-scheme: dark)");

function remembered(theme) {
  try {
    if (theme) localStorage.setItem("stepwatch-theme", theme);
    return localStorage.getItem("stepwatch-theme");
  } catch {
    return theme; // A sandboxed page may not store anything.
  }
}

function applyTheme(theme) {
  document.documentElement.dataset.theme = remembered(theme) ?? (DARK.matches ? "dark" : "light");
  dispatchEvent(new Event("theme"));
}

async function copy(button) {
  const source = button.previousElementSibling;
  const label = (button.dataset.label ??= button.textContent);
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(source);
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  setTimeout(() => (button.textContent = label), 1500);
}

function ago(date) {
  const minutes = (Date.now() - date) / 60_000;
  const units = [["year", 525_960], ["month", 43_830], ["day", 1440], ["hour", 60], ["minute", 1]];
  const [unit, length] = units.find(([, each]) => minutes >= 2 * each) ?? [];
  return unit ? `${counted(Math.floor(minutes / length), unit)} ago` : "just now";
}

function readTheClock() {
  for (const time of document.querySelectorAll("time")) {
    time.title = time.dateTime;
    time.textContent = ago(Date.parse(time.dateTime));
  }
  for (const each of document.querySelectorAll("[data-quiet-from]")) {
    each.hidden = Date.now() < Number(each.dataset.quietFrom);
  }
  for (const each of document.querySelectorAll("[data-new-until]")) {
    each.hidden = Date.now() > Number(each.dataset.newUntil);
  }
  const quiet = document.querySelector("[data-quiet-from]:not([hidden])");
  document.querySelector(".verdict")?.classList.toggle("stale", Boolean(quiet));
}

applyTheme();
DARK.addEventListener("change", () => applyTheme());
addEventListener("click", ({ target }) => {
  if (target.matches(".copy")) copy(target);
  if (target.matches(".theme")) applyTheme(document.documentElement.dataset.theme === "dark" ? "light" : "dark");
});
addEventListener("DOMContentLoaded", readTheClock);
setInterval(readTheClock, 60_000); // The tab may stay open for days.
