// How two revisions differ, by the changes that detection found between them. Their stored values
// may come from different days and runners, so their ratio alone is no verdict.
"use strict";

const LEAST_NET = Math.log(1.02);
const PLAIN = Math.log(1.3); // As for an incident, noise excuses no more that the values show too.

/** `before` and `after` are {row, x, value}. `together` says that they lie on one line. */
function judge(before, after, together) {
  const [was, now] = [before.value, after.value];
  const between = (x) => x > Math.min(before.x, after.x) && x <= Math.max(before.x, after.x);
  // A failure that detection has not laid on a revision was the machine's.
  const isBlamed = !together || after.row.changes.some(({ x, size }) => size === null && between(x));
  if (now === FAILED) return { kind: Number.isFinite(was) && isBlamed ? "broke" : "failing" };
  if (was === FAILED && Number.isFinite(now)) return { kind: "repaired" };
  if (!Number.isFinite(was) || !Number.isFinite(now)) return { kind: "lacking" };
  if (before.row.version !== after.row.version) return { kind: "edited" };
  if (!together) return { kind: "apart" };

  const { row } = after;
  const share = ({ gradual, since, x }) =>
    gradual ? Math.max(0, Math.min(x, Math.max(before.x, after.x)) - Math.max(since, Math.min(before.x, after.x))) / (x - since) : Number(between(x));
  const within = row.changes.filter((change) => share(change) && change.size !== null);
  // The small steps of an exact series are already part of a gradual change around them.
  const all = within
    .filter(({ matters, x }) => matters || !within.some((other) => other.gradual && x > other.since && x <= other.x))
    .map((change) => ({ ...change, whole: change.size, size: change.size * share(change) }));
  const changes = all.filter((change) => !change.runner);
  const sign = Math.sign(after.x - before.x);
  const size = sign * changes.reduce((sum, change) => sum + change.size, 0);
  const reach = ({ interval }) => (interval?.[0] > 0 ? Math.log(interval[1] / interval[0]) / 2 : 0);
  const margin = Math.hypot(...changes.map(reach));
  const moved = Math.sign(size) * Math.log(now / was);
  const isPlain = margin > PLAIN && moved > PLAIN;
  const undone = (changes.length > 1 || changes.some(({ gradual }) => gradual)) && Math.abs(size) <= Math.max(isPlain ? PLAIN : margin, LEAST_NET);
  const proportional = changes.every((change) => change.ratio > 0);
  const levels = changes.length && changes.every((change) => change.levels) ? levelsAcross(changes, before.x, after.x, proportional) : [before, after].map(({ x }) => levelAt(row, x));
  if (undone || !changes.some((change) => change.matters)) {
    if (undone && Math.abs(size) >= Math.log1p(changes[0].threshold)) return { kind: "unsure", levels };
    return row.doubts.some(between) ? { kind: "unsure" } : { kind: all.length > changes.length ? "runner" : "same", levels };
  }
  if (moved < 0 && row.doubts.some(between)) return { kind: "unsure" };
  const largest = changes.reduce((a, b) => (Math.abs(b.size) > Math.abs(a.size) ? b : a));
  return { kind: size > 0 === row.higher ? "better" : "worse", size, margin, proportional, levels, incident: largest.incident };
}

const levelAt = (row, x) => (row.levels.findLast(([start]) => start <= x) ?? row.levels[0])[1];

/** The level before the first change, and where the changes lead from there on the same runner. */
function levelsAcross(changes, a, b, proportional) {
  const ordered = [...changes].sort((p, q) => p.x - q.x);
  const [first] = ordered;
  const passed = first.gradual ? Math.max(0, Math.min(a, b) - first.since) / (first.x - first.since) : 0;
  const start = first.levels[0] * (proportional ? Math.exp(first.whole * passed) : 1);
  const end = proportional ? start * Math.exp(changes.reduce((sum, { size }) => sum + size, 0)) : ordered.at(-1).levels[1];
  return a < b ? [start, end] : [end, start];
}

function amountInWords({ size, margin, proportional }) {
  if (!proportional) return { amount: "", interval: "" };
  const large = Math.abs(size) >= Math.log(1.995);
  const amount = (log) => (large ? Math.exp(log).toFixed(1) : (Math.sign(size) * Math.expm1(Math.sign(size) * log) * 100).toFixed(0));
  const ends = [Math.abs(size) - margin, Math.abs(size) + margin].map(amount);
  return { amount: amount(Math.abs(size)) + (large ? "×" : " %"), interval: margin ? `(${ends.join(" to ")})` : "" };
}

const directionInWords = ({ size }, { unit }) => (unit === "seconds" ? (size > 0 ? "slower" : "faster") : size > 0 ? "higher" : "lower");
const labelOf = (row) => `${row.benchmark} ${exactParams(row.params)}`;

/** By label, the cell that says most among a benchmark's versions. */
function cellsByLabel(rows, x, valueAt) {
  const worth = (value) => (Number.isFinite(value) ? 3 : value === FAILED ? 2 : value === SKIPPED ? 1 : 0);
  const found = new Map();
  rows.forEach((row, i) => {
    const [label, value] = [(row.label ??= labelOf(row)), valueAt(i)];
    if (!found.has(label) || worth(value) > worth(found.get(label).value)) found.set(label, { row, x, value });
  });
  return found;
}

const matchesSearch = (label) => hasWords(label, view.get("q"));

function rowHeading(project, line, row, range = {}) {
  const params = Object.fromEntries(row.params.map(([name, value]) => [`p.${name}`, value]));
  const href = pageUrl("benchmark", { project: project.key, name: row.key, line: line.id, ...(row.params.length ? params : { shape: "" }), ...range });
  return el("th", { scope: "row" }, el("a", { href }, row.benchmark.split(/(?<=\.)/).map((part) => [part, el("wbr")]), " ", el("span", { class: "params" }, paramsText(row.params))));
}

/** Among the lines that `suit`. Null if no project has one. */
async function chooseLine(suit) {
  const projects = (await load("catalog")).filter((each) => each.lines.some(suit));
  const project = projects.find(({ key }) => key === view.get("project")) ?? projects[0];
  if (!project) return null;
  const offered = project.lines.filter(suit);
  const line = await loadLine(project, (offered.find(({ id }) => id === view.get("line")) ?? offered[0]).id);
  const title = ({ branch, machine, envName, watched }) => `${branch}${watched ? "" : " that a bisection visited,"} on ${machine} · ${envName}`;
  const isKnown = (key, found) => [null, found].includes(view.get(key));
  const notice = !(isKnown("project", project.key) && isKnown("line", line.id)) && el("p", { class: "notice" }, `What the link names is not here. This is ${project.name}: ${title(line)}.`);
  const controls = [
    projects.length > 1 && menu("Project", "project", projects.map(({ key, name }) => [key, name]), project.key, { line: null, a: null, b: null }),
    offered.length > 1 && menu("Measured", "line", offered.map((each) => [each.id, title(each)]), line.id, { a: null, b: null }),
  ];
  return { project, line, controls, notice };
}

const MOST_ROWS = 200;
const firstRows = (rows) => (view.has("all") ? rows : rows.slice(0, MOST_ROWS));
const moreRows = (rows) => rows.length > firstRows(rows).length && chip("all", `Show all ${rows.length}`, null, { all: "1" });
