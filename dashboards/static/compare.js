// Any two revisions that one machine measured in one environment.
"use strict";

// The gravest first: the status that it looks like, and its words.
const VERDICTS = new Map([
  ["broke", ["failing", "Broke"]],
  ["worse", ["regressed"]],
  ["better", ["improved"]],
  ["repaired", ["fixed", "Works again"]],
  ["unsure", ["unsure", "Can't tell"]],
  ["apart", ["unsure", "Not judged"]],
  ["failing", ["failing", "Fails"]],
  ["edited", ["changed", "Benchmark edited"]],
  ["runner", ["changed", "Only the runner changed"]],
  ["suite", ["changed", "Only the suite changed"]],
  ["slight", ["steady", "Within the threshold"]],
  ["same", ["steady", "No change found"]],
  ["lacking", ["never", "Nothing to compare"]],
]);
const UNCHANGED = ["runner", "suite", "slight", "same"];
const QUIET = [...UNCHANGED, "lacking"];

async function cellsAt(project, { line, x }) {
  const { rows, width } = await load(project.key, "rows", line.id);
  const start = x - (x % width);
  return cellsByLabel(rows, x, decodeCells(await load(project.key, "columns", `${line.id}-${start}`)), x - start);
}

/** On one line if any has both. By default, the last revision against the release before it. */
function chooseEnds(lines) {
  const [first] = lines;
  const last = first.revisions.length - 1;
  const usual = [first.releases.findLast((x) => x < last) ?? 0, last];
  const names = ["a", "b"].map((key, i) => view.get(key) ?? first.revisions[usual[i]].name);
  // A release and the commit that is tagged with its version stand for each other.
  const labels = names.map((name) => lines.map((line) => line.revisions[columnOf(line, name)]).find(Boolean)?.label.replace(/^v(?=\d)/, ""));
  const columnIn = (line, i) => [names[i], labels[i], `v${labels[i]}`].map((name) => columnOf(line, name)).find((x) => x >= 0) ?? -1;
  const shared = lines.find((line) => names.every((name) => columnOf(line, name) >= 0)) ?? lines.find((line) => names.every((_, i) => columnIn(line, i) >= 0));
  return names.map((name, i) => {
    const line = shared ?? lines.find((each) => columnOf(each, name) >= 0);
    return line ? { line, x: columnIn(line, i) } : { line: first, x: usual[i], unknown: name };
  });
}

/** The two levels, with what was measured where that says something else. */
function valuesCell(cells, unit) {
  const both = (key) => [cellLabel(cells[0][key], unit), " → ", cellLabel(cells[1][key], unit)];
  const differ = cells.some(({ value, measured }) => Math.abs(measured - value) > 0.025 * Math.abs(value));
  return el("td", { class: "values" }, el("span", { class: "levels" }, both("value")), differ && el("small", {}, "measured: ", both("measured")));
}

function verdictCell(verdict, row) {
  const [status, words] = VERDICTS.get(verdict.kind);
  if (words) return el("td", {}, statusLabel(status, words));
  const { amount, interval } = amountInWords(verdict);
  const label = statusLabel(status, `${amount} ${directionInWords(verdict, row)}`);
  return el("td", {}, verdict.incident ? el("a", { href: ROOT + verdict.incident }, label) : label, " ", el("span", { class: "note" }, interval));
}

function effectBar({ kind, size, margin, proportional }, largest) {
  if (!proportional) return el("td", {});
  const style = `--size:${Math.abs(size) / largest};--margin:${Math.min(margin / largest, 1)}`;
  return el("td", {}, el("span", { class: `effect ${kind}`, style }));
}

async function comparePage() {
  const chosen = await chooseLine(() => true);
  if (!chosen) return { content: [el("h1", {}, "Compare"), el("p", { class: "empty" }, "Nothing has been measured yet.")] };
  const { project, line, controls, notice } = chosen;
  const others = project.lines.filter((each) => each.id !== line.id && each.machine === line.machine && each.env === line.env);
  const lines = [line, ...(await Promise.all(others.map(({ id }) => loadLine(project, id))))];
  const ends = chooseEnds(lines);
  const [a, b] = ends.map((end) => end.line.revisions[end.x]);
  const together = ends[0].line === ends[1].line;
  const [before, after] = await Promise.all(ends.map((end) => cellsAt(project, end)));

  const ranks = [...VERDICTS.keys()];
  const results = unique([...after.keys(), ...before.keys()]).map((label) => {
    const { row } = after.get(label) ?? before.get(label);
    const cells = [before, after].map((side) => side.get(label) ?? { row, value: NaN, measured: NaN });
    return { label, row, cells, verdict: judge(...cells, together) };
  }).filter(({ cells }) => cells.some(({ value }) => !Number.isNaN(value)));
  results.sort((p, q) => ranks.indexOf(p.verdict.kind) - ranks.indexOf(q.verdict.kind) || Math.abs(q.verdict.size ?? 0) - Math.abs(p.verdict.size ?? 0));
  const count = (...kinds) => results.filter(({ verdict }) => kinds.includes(verdict.kind)).length;
  const notable = results.filter(({ verdict }) => !QUIET.includes(verdict.kind));
  const show = view.get("show") ?? (notable.length && results.length > 12 ? "notable" : "all");
  const shown = (show === "all" ? results : notable).filter(({ label }) => matchesSearch(label));
  const largest = Math.max(0.25, ...shown.map(({ verdict }) => (verdict.proportional ? Math.abs(verdict.size) + verdict.margin : 0)));
  const rows = firstRows(shown).map(({ row, cells, verdict }) =>
    el("tr", {},
      rowHeading(project, ends[1].line, row, together ? { from: a.name, to: b.name } : {}),
      valuesCell(cells, row.unit),
      verdictCell(verdict, row),
      effectBar(verdict, largest),
    ),
  );

  // Releases are compared with releases, and commits with commits.
  const offered = (end) => [end.line, ...lines.filter((each) => each !== end.line && each.package === end.line.package)];
  const shownEnds = { a: a.name, b: b.name };
  const totals = [["bad", count("worse", "broke"), "worse"], ["good", count("better", "repaired"), "better"], ["", count(...UNCHANGED), "unchanged"]];
  totals.push(["", results.length - totals.reduce((sum, [, number]) => sum + number, 0), "without a verdict"]);
  const alike = ends[0].line.package === ends[1].line.package;
  const given = unique(results.map(({ row }) => JSON.stringify(row.flags)));
  const content = [
    el("h1", {}, "Compare ", revisionLink(project, ends[0].line, ends[0].x), " with ", revisionLink(project, ends[1].line, ends[1].x)),
    el("p", { class: "note" }, "Each value is the revision's level, as on its chart, so a runner's slow day does not count. What was measured may be from different days."),
    notice,
    ends.map(({ unknown }) => unknown && el("p", { class: "notice" }, `${unknown} was not measured here, so another revision stands in.`)),
    el("div", { class: "controls" }, controls, revisionMenu("Before", "a", offered(ends[0]), a.name, shownEnds), chip("swap", "⇄ Swap", null, { a: b.name, b: a.name }), revisionMenu("After", "b", offered(ends[1]), b.name, shownEnds)),
    !together && el("p", { class: "notice" }, "No line of history holds both, so nothing is judged.", alike && " The command below measures them side by side."),
    el("ul", { class: "totals" }, totals.map(([tone, number, words]) => el("li", { class: `card ${number ? tone : ""}` }, el("strong", {}, String(number)), " ", words))),
    el("div", { class: "controls" }, searchField(), choice("Show", "show", [["notable", "What differs"], ["all", "Everything"]], show)),
    rows.length ? el("div", { class: "card" }, table("stacked comparison", ["Series", "Before → after", "Verdict", "Better | worse"], rows)) : el("p", { class: "empty" }, "No series to show."),
    moreRows(shown),
    alike && a !== b && [heading("Measure them side by side"), given.map((flags) => commandBox(project, "compare", a.name, b.name, ...ends[1].line.flags, ...JSON.parse(flags)))],
  ];
  return { content };
}

startPage(comparePage);
