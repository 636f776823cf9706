// How two revisions differ: by their levels, and by the margin that Python worked out for them.
"use strict";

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
  const { row } = after;
  if (!together || !row.least) return { kind: "apart" };

  const [first, last] = [before.x, after.x].sort((a, b) => a - b);
  const changes = row.changes.filter(({ gradual, since, x, size }) => size !== null && (gradual ? since < last && x > first : between(x)));
  const own = changes.filter((change) => !change.runner);
  const proportional = was > 0 && now > 0;
  const size = proportional ? Math.log(now / was) : (now - was) / Math.abs(was || now || 1);
  // An exact row's values show even what the runner or the suite did.
  if (changes.length && !own.length && (row.exact || !size)) return { kind: changes.some(({ cause }) => cause === "suite") ? "suite" : "runner" };
  if (Math.abs(size) < row.least) return { kind: !row.exact && row.doubts.some(between) ? "unsure" : size ? "slight" : "same" };
  const { margin, isKnown } = marginBetween(row, first, last);
  if (Math.abs(size) < margin) return { kind: "unsure" };
  const alike = own.filter((change) => change.size > 0 === (size > 0 === after.x > before.x));
  const { incident } = alike.reduce((a, b) => (Math.abs(b.size) > Math.abs(a.size) ? b : a), { size: 0 });
  return { kind: size > 0 === row.higher ? "better" : "worse", size, margin: isKnown ? margin : 0, proportional, incident };
}

/** See report/site/margins.py. Within a slope only that of the whole slope is known. */
function marginBetween({ margins }, first, last) {
  if (!margins) return { margin: 0 };
  const [from, to] = [first, last].map((x) => margins.places[margins.columns.findLastIndex((start, i) => start <= x || !i)]);
  const [i, j] = [Math.floor(from), Math.ceil(to)];
  const isKnown = i === from && j === to;
  // A part of one slope is as sure as the whole of it.
  if (i === j || (!isKnown && j === i + 1)) return { margin: 0 };
  return { margin: (margins.decoded ??= decode(margins.table))[(j * (j - 1)) / 2 + i], isKnown };
}

function amountInWords({ size, margin, proportional }) {
  if (!proportional) return { amount: "", interval: "" };
  const large = Math.abs(size) >= Math.log(1.995);
  const times = (factor) => factor.toFixed(factor >= 100 ? 0 : 1);
  const percent = (share) => (share < 1 && !margin ? String(Number(share.toPrecision(1))) : share.toFixed(0));
  const amount = (log) => (large ? times(Math.exp(log)) : percent(Math.sign(size) * Math.expm1(Math.sign(size) * log) * 100));
  const ends = [Math.abs(size) - margin, Math.abs(size) + margin].map(amount);
  return { amount: amount(Math.abs(size)) + (large ? "×" : " %"), interval: margin ? `(${ends.join(" to ")})` : "" };
}

const directionInWords = ({ size }, { unit }) => (unit === "seconds" ? (size > 0 ? "slower" : "faster") : size > 0 ? "higher" : "lower");
const labelOf = (row) => `${row.benchmark} ${exactParams(row.params)}`;

/** By label, the cell that says most among a benchmark's versions. `x` is the `column`th of the cells. */
function cellsByLabel(rows, x, { cells, measured }, column) {
  const worth = (value) => (Number.isFinite(value) ? 3 : value === FAILED ? 2 : value === SKIPPED ? 1 : 0);
  const found = new Map();
  rows.forEach((row, i) => {
    const place = (i * cells.length) / rows.length + column;
    const [label, value] = [(row.label ??= labelOf(row)), cells[place]];
    if (!found.has(label) || worth(value) > worth(found.get(label).value)) found.set(label, { row, x, value, measured: measured[place] });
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
