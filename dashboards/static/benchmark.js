// A benchmark's page: the controls that change its selection, and the charts.
"use strict";

function chosenOr(name, offered, otherwise) {
  const chosen = offered.filter((value) => view.getAll(name).includes(value));
  return chosen.length ? chosen : otherwise;
}

const noFilters = () => Object.fromEntries([...view.keys()].filter((key) => /^(shape$|[np]\.)/.test(key)).map((key) => [key, null]));

function filtersOf(selection) {
  const { branches, branch, machines, chosenMachines, envs, env, shapes, shape, params } = selection;
  const pairs = (list) => list.map((value) => [value, value]);
  const ownEnvs = env === "" ? [["", "Each machine's own"]] : [];
  return [
    branches.length > 1 && menu("Branch", "branch", pairs(branches), branch, { from: null, to: null, on: null, line: null, machine: null, env: null }),
    machines.length > 1 && several("Machine", "machine", machines, chosenMachines),
    envs.length > 1 && menu("Environment", "env", [...ownEnvs, ...envs.map((each) => [each, selection.nameOfEnv(each)]), [EVERY, "All, side by side"]], env),
    shapes.length > 1 && menu("Parameters", "shape", shapes.map((each) => [each, each || "none"]), shape, noFilters()),
    ...params.map((p) => (p.values.length > 1 || !p.chosen.length) && several(p.name, `p.${p.name}`, p.values, p.chosen, p.shortOf)),
  ];
}

function nothingSelected({ traces, lines, params }) {
  const isFiltered = lines.length > 0 && !traces.length;
  const shown = (name) => (value) => params.find((p) => p.name === name && p.values.includes(value))?.shortOf(value) ?? value;
  const asked = askedNames().map((name) => `${name}=${view.getAll(`p.${name}`).map(shown(name)).join(" or ")}`).join(", ");
  const cure = chip("clear", "Clear the filters", null, { ...noFilters(), env: null, from: null, to: null });
  return el("div", { class: "empty" }, el("p", {}, isFiltered ? `No series here has ${asked || "these parameters"}.` : "There is nothing to draw."), cure);
}

function chooseCounters(traces) {
  const all = traces.flatMap((trace) => trace.counters).filter(({ name }) => !name.startsWith(PHASE));
  const offered = unique(all.map(({ name }) => name));
  const moved = unique(all.filter(({ changes }) => changes.some(({ matters }) => matters)).map(({ name }) => name));
  const usual = (moved.length ? moved : offered.filter((name) => name === "calls")).slice(0, 2);
  const counters = view.has("counter") ? chosenOr("counter", offered, []) : usual;
  const chips = offered.map((name) => {
    const after = counters.includes(name) ? counters.filter((each) => each !== name) : [...counters, name];
    return chip(`counter=${name}`, counterTitle(name), counters.includes(name), { counter: after.length ? after : "" });
  });
  return { counters, control: offered.length > 0 && field("Counters", el("div", { class: "chips" }, chips)) };
}

async function benchmarkPage() {
  const project = await loadProject(view.get("project"));
  const benchmark = await loadBenchmark(project, view.get("name") ?? "");
  const selection = await PageSelection.of(project, benchmark);
  const { lines, onLines } = selection;
  const traces = selection.panels.flatMap((panel) => panel.traces);

  const [low, high] = extent(traces.map(({ cells }) => cells.findLast(Number.isFinite)));
  const [scale] = chosenOr("scale", ["linear", "log"], [low > 0 && high > 8 * low ? "log" : "linear"]);
  const [axis] = chosenOr("axis", ["revision", "date"], ["revision"]);
  const { counters, control } = chooseCounters(traces);
  const shared = { log: scale === "log", dates: axis === "date", counters };
  shared.nameOf = (trace, without) => selection.nameOf(trace, without);
  shared.styleOf = (trace) => styleOf(selection.names.indexOf(selection.nameOf(trace)));
  shared.onRange = (line, from, to) => changeView(rangeView(line, from, to));
  const panels = selection.panels.map((panel) => ({ ...panel, options: { ...shared, ...panel.range } }));

  const charts = panels.map(({ line, traces, title, options }) => new HistoryChart(project, line, traces, title, options));
  const phases = phaseCharts(panels);
  const growth = panels.flatMap((panel) => growthChart(benchmark, panel));
  const grid = (figures) => figures.length > 0 && el("div", { class: "panels" }, figures.map(({ node }) => node));
  const [module, name] = benchmark.name.match(/^(.*\.)?(.*)$/s).slice(1);
  const { higher, unit } = traces.at(-1) ?? benchmark.traces.at(-1);
  const filters = filtersOf(selection);
  document.title = `${benchmark.name} · ${project.name} · stepwatch`;
  const content = [
    el("p", { class: "crumbs" }, el("a", { href: `${ROOT}index.html#benchmarks` }, project.name), ` / ${selection.branch}`),
    el("h1", {}, benchmark.title || [el("span", { class: "params" }, module), name]),
    el("p", { class: "note" }, benchmark.title && `${benchmark.name}. `, `${higher ? "Higher" : "Lower"} is better`, scaleFor(1, unit)[1] && !SCALES.has(unit) && `, in ${unit}`, "."),
    filters.some(Boolean) && el("div", { class: "controls" }, filters),
    panels.length > 0 && el("div", { class: "controls" },
      choice("Axis", "axis", [["revision", lines[0].package ? "Release" : "Commit"], ["date", "Date"]], axis),
      choice("Scale", "scale", [["linear", "Linear"], ["log", "Log"]], scale),
      control,
      el("button", { class: "last", type: "button", click: () => downloadCsv(benchmark, charts) }, "Download CSV"),
    ),
    selection.notices.map((text) => el("p", { class: "notice" }, text)),
    panels.length ? [grid(charts), rangeBar(selection)] : nothingSelected(selection),
    panels.length > 0 && el("small", {}, "A triangle marks a change. ",
      traces.some(({ exact }) => !exact) && "A thick line is the level: each revision's value at the runner's usual speed. What was measured is faint, with bars that span the middle half of the rounds. ",
      charts.some(({ inOrder, columns }) => inOrder.size < columns.length) && "A point off the line is out of order by date, as a late patch release is."),
    phases.summary.length + phases.histories.length > 0 && [heading("Phases", "the parts of one call"), grid(phases.summary), grid(phases.histories)],
    growth.length > 0 && [heading("Growth", "an exponent of 1 is linear, and 2 is quadratic"), grid(growth)],
    changesTable(project, panels),
    seriesTable(project, lines, onLines),
    failureList(lines, onLines),
    benchmark.source && [heading("Source"), el("pre", { class: "card", tabindex: 0 }, benchmark.source)],
  ];
  const placed = async () => {
    for (const figure of [...charts, ...phases.summary, ...phases.histories, ...growth]) {
      await figure.draw();
      await new Promise((resolve) => setTimeout(resolve)); // The first chart need not wait for the last.
    }
  };
  return { content, placed };
}

startPage(benchmarkPage);
onRestyle(() => changeView({}));
