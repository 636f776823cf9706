// The range below a benchmark's charts, and the command that bisects exactly what they show.
"use strict";

const rangeView = (line, from, to) => ({ on: line.id, from: line.revisions[from].name, to: line.revisions[to].name });

/** A pattern for `--bench` that matches these series and no other. */
function patternOf(benchmark, traces) {
  const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const anyOf = (options) => (options.length > 1 ? `(${options.join("|")})` : options[0]);
  const rows = unique(traces.map(({ params }) => params.map(([, value]) => escaped(value)).join(", ")));
  const places = traces[0].params.map((_, place) => unique(traces.map(({ params }) => escaped(params[place][1]))));
  const isGrid = places.reduce((product, values) => product * values.length, 1) === rows.length;
  const params = isGrid ? places.map(anyOf).join(", ") : anyOf(rows);
  return `^${escaped(benchmark.name)}${places.length ? `\\(${params}\\)` : ""}$`;
}

function rangeBar(selection) {
  const { project, benchmark, panels, hasRange } = selection;
  const { line, range, traces } = selection.focus;
  if (line.revisions.length < 2) return null;
  const shown = rangeView(line, range.from, range.to);
  const isZoomed = view.has("from") || view.has("to");
  const lines = unique(panels.map((panel) => panel.line));
  const compare = pageUrl("compare", { project: project.key, line: line.id, a: shown.from, b: shown.to });
  const command = [`${shown.from}..${shown.to}`, "--bench", patternOf(benchmark, traces), ...line.flags, ...traces.at(-1).flags];
  const isUsable = hasRange && range.from < range.to;
  return el("div", { class: "card range" },
    el("div", { class: "controls" },
      lines.length > 1 && menu("Chart", "on", lines.map((each) => [each.id, selection.titleOf(each)]), line.id),
      revisionMenu("From", "from", [line], shown.from, shown),
      revisionMenu("To", "to", [line], shown.to, shown),
      isZoomed && chip("reset", "Show all", null, { from: null, to: null }),
      isUsable && el("a", { href: compare }, "Compare these two"),
    ),
    hasRange && range.byDate && el("p", { class: "notice" }, `An end of the range was not measured on ${selection.titleOf(line)}, so the revisions that enclose it by date stand in.`),
    isUsable
      ? commandBox(project, "bisect", ...command)
      : el("p", { class: "note" }, "Choose two revisions, here or by dragging in a chart, for their bisect command."),
  );
}
