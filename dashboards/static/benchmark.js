// A benchmark's page: what is chosen, the controls that choose it, and the charts.
"use strict";

const MOST_AT_FIRST = 6;
const MOST_IN_A_CHART = 24;
const MOST_PANELS = 8;
const EVERY = "*";

const isTroubled = (trace) => allChanges(trace).some((change) => change.open);
const valueOf = (trace, name) => trace.params.find(([key]) => key === name)?.[1];

function chosenOr(name, offered, otherwise) {
  const chosen = offered.filter((value) => view.getAll(name).includes(value));
  return chosen.length ? chosen : otherwise;
}

/** One line for each machine. A machine that lacks the chosen environment shows its own. */
function chooseLines(project, benchmark) {
  const offered = project.lines.filter(({ id }) => benchmark.traces.some((trace) => trace.line === id));
  const linked = offered.find(({ id }) => id === view.get("line"));
  const first = linked ?? offered.find(({ id }) => benchmark.traces.some((trace) => trace.line === id && isTroubled(trace))) ?? offered[0];
  const values = (key, lines = offered) => unique(lines.map((line) => line[key]));
  const [branch] = chosenOr("branch", values("branch"), [first.branch]);
  const onBranch = offered.filter((line) => line.branch === branch);
  const usual = linked ? [first.machine] : unique([first.machine, ...values("machine", onBranch)]).slice(0, 2);
  const allMachines = values("machine", onBranch);
  const present = usual.filter((machine) => allMachines.includes(machine));
  const machines = chosenOr("machine", allMachines, present.length ? present : allMachines.slice(0, 1));
  const onMachines = onBranch.filter((line) => machines.includes(line.machine));
  const envs = values("env", onMachines);
  const [env] = chosenOr("env", [...envs, EVERY], [envs.includes(first.env) ? first.env : envs[0]]);
  const lines = machines.flatMap((machine) => {
    const own = onMachines.filter((line) => line.machine === machine);
    return env === EVERY ? own : [own.find((line) => line.env === env) ?? own[0]];
  });
  const pairs = (list) => list.map((value) => [value, value]);
  const controls = [
    values("branch").length > 1 && menu("Branch", "branch", pairs(values("branch")), branch, { from: null, to: null }),
    allMachines.length > 1 && several("Machine", "machine", allMachines, machines),
    onMachines.length > machines.length && menu("Environment", "env", [...pairs(envs), [EVERY, "All, side by side"]], env),
  ];
  return { lines, controls };
}

/** At first, parameters are narrowed until a chart is easy to read, around a series in trouble. */
function chooseParams(traces) {
  const trouble = (trace) => Math.max(0, ...allChanges(trace).filter(({ open }) => open).map(({ size }) => Math.abs(size ?? 1)));
  const [worst] = traces.filter(isTroubled).sort((a, b) => trouble(b) - trouble(a));
  const lead = worst ?? traces.findLast((trace) => trace.cells.some(Number.isFinite)) ?? traces[0];
  const params = unique(traces.flatMap((trace) => trace.params.map(([name]) => name))).map((name) => {
    const values = unique(traces.map((trace) => valueOf(trace, name))).filter((value) => value !== undefined);
    const onGpu = (value) => traces.every((trace) => valueOf(trace, name) !== value || trace.gpu);
    const isDevice = values.some(onGpu) && !values.every(onGpu);
    const asked = chosenOr(`p.${name}`, values, null);
    return { name, values, isDevice, asked, chosen: asked ?? values };
  });
  const free = params.filter(({ asked, isDevice }) => !asked && !isDevice).sort((a, b) => a.values.length - b.values.length);
  const combinations = () => free.reduce((product, { chosen }) => product * chosen.length, 1);
  for (const param of free) {
    const own = valueOf(lead, param.name) ?? param.values[0];
    const kept = param === free.at(-1) ? unique([own, ...param.values]).slice(0, MOST_AT_FIRST) : [own];
    if (combinations() > MOST_AT_FIRST) param.chosen = param.values.filter((value) => kept.includes(value));
  }
  // A change of one filter must not move the others.
  const narrowed = free.filter(({ chosen, values }) => chosen.length < values.length);
  setView(Object.fromEntries(narrowed.map(({ name, chosen }) => [`p.${name}`, chosen])));
  return params;
}

/** The range is named on one line. The others follow it by date. */
function rangeOn(line, lines) {
  const end = (key, find, otherwise) => {
    const owner = [line, ...lines].find((each) => columnOf(each, view.get(key)) >= 0);
    const x = owner ? columnOf(owner, view.get(key)) : -1;
    const found = !owner || owner === line ? x : find(owner.revisions[x].date);
    return found < 0 ? otherwise : found;
  };
  const from = end("from", (date) => line.revisions.findIndex((each) => each.date >= date), 0);
  const to = end("to", (date) => line.revisions.findLastIndex((each) => each.date <= date), line.revisions.length - 1);
  return { from: Math.min(from, to), to: Math.max(from, to) };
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

/** A chart for each line, with a GPU's rows beside the CPU's. */
function panelsOf(lines, traces, params, shared) {
  const hidden = params.filter(({ isDevice, chosen }) => isDevice || chosen.length < 2).map(({ name }) => name);
  const nameOf = (trace, without) => paramsText(trace.params.filter(([name]) => name !== without && !hidden.includes(name)));
  const names = unique(traces.map((trace) => nameOf(trace)));
  const devices = params.filter(({ isDevice }) => isDevice).map(({ name }) => name);
  const deviceOf = (trace) => paramsText(trace.params.filter(([name]) => devices.includes(name)));
  const onRange = (line, first, last) => changeView({ from: line.revisions[first].name, to: line.revisions[last].name });
  const panels = lines.flatMap((line) => {
    const own = traces.filter((trace) => trace.line === line.id);
    const twins = lines.some((other) => other !== line && other.machine === line.machine);
    const options = { ...shared, ...rangeOn(line, lines), nameOf, onRange, styleOf: (trace) => styleOf(names.indexOf(nameOf(trace))) };
    return unique(own.map(deviceOf)).map((device) => ({
      line,
      options,
      title: [device, line.machine, twins && line.env].filter(Boolean).join(" · "),
      traces: own.filter((trace) => deviceOf(trace) === device && names.indexOf(nameOf(trace)) < MOST_IN_A_CHART),
    }));
  }).filter((panel) => panel.traces.length);
  const telling = panels.filter((panel) => panel.traces.some((trace) => trace.cells.some((value) => value > SKIPPED)));
  const shown = telling.length ? telling : panels;
  return { panels: shown.slice(0, MOST_PANELS), crowded: names.length > MOST_IN_A_CHART || shown.length > MOST_PANELS };
}

function rangeBar(project, benchmark, { line, options }, traces) {
  if (line.revisions.length < 2) return null;
  const [good, bad] = [options.from, options.to].map((x) => line.revisions[x].name);
  const escaped = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const labels = unique(traces.map(({ params }) => (params.length ? `(${params.map(([, value]) => value).join(", ")})` : "")));
  const pattern = `^${escaped(benchmark.name)}${labels.length === 1 ? `${escaped(labels[0])}$` : "\\("}`;
  const releases = line.package ? ["--releases", ...(line.package === project.name ? [] : ["--package", line.package])] : [];
  const chosen = view.has("from") || view.has("to");
  const compare = pageUrl("compare", { project: project.key, line: line.id, a: good, b: bad });
  return el("div", { class: "card range" },
    el("div", { class: "controls" },
      menu("From", "from", revisionOptions(line), good),
      menu("To", "to", revisionOptions(line), bad),
      chosen ? [chip("reset", "Show all", null, { from: null, to: null }), el("a", { href: compare }, "Compare these two")]
        : el("span", { class: "note" }, "Choose a range, here or by dragging in the chart, for its bisect command."),
    ),
    chosen && good !== bad && commandBox(project, "bisect", `${good}..${bad}`, "--bench", pattern, ...releases),
  );
}

async function benchmarkPage() {
  const project = await loadProject(view.get("project"));
  const benchmark = await loadBenchmark(project, view.get("name") ?? "");
  const chosen = chooseLines(project, benchmark);
  const lines = await Promise.all(chosen.lines.map(({ id }) => loadLine(project, id)));
  const onLines = benchmark.traces.filter((trace) => lines.some(({ id }) => id === trace.line));
  const params = chooseParams(onLines);
  const traces = onLines.filter((trace) => trace.params.every(([name, value]) => params.find((p) => p.name === name).chosen.includes(value)));

  const [low, high] = extent(traces.map(({ cells }) => median(cells.filter(Number.isFinite))));
  const [scale] = chosenOr("scale", ["linear", "log"], [low > 0 && high > 8 * low ? "log" : "linear"]);
  const [axis] = chosenOr("axis", ["revision", "date"], ["revision"]);
  const correctable = traces.some((trace) => trace.uncorrected);
  const [values] = chosenOr("values", correctable ? ["raw", "corrected"] : [], ["raw"]);
  const { counters, control } = chooseCounters(traces);
  const shared = { log: scale === "log", dates: axis === "date", corrected: values === "corrected", counters };
  const { panels, crowded } = panelsOf(lines, traces, params, shared);

  const charts = panels.map(({ line, traces, title, options }) => new HistoryChart(project, line, traces, title, options));
  const phases = phaseCharts(panels);
  const growth = panels.flatMap((panel) => growthChart(benchmark, panel));
  const grid = (figures) => figures.length > 0 && el("div", { class: "panels" }, figures.map(({ node }) => node));
  const [module, name] = benchmark.name.match(/^(.*\.)?(.*)$/s).slice(1);
  const { higher, unit } = onLines[0];
  const shortForms = new Map(onLines.flatMap((trace) => trace.params.map(([, ...forms]) => forms)));
  const filters = [...chosen.controls, ...params.map((p) => p.values.length > 1 && several(p.name, `p.${p.name}`, p.values, p.chosen, (value) => shortForms.get(value)))];
  document.title = `${benchmark.name} · ${project.name} · stepwatch`;
  const content = [
    el("p", { class: "crumbs" }, el("a", { href: `${ROOT}index.html#benchmarks` }, project.name), ` / ${lines[0].branch}`),
    el("h1", {}, benchmark.title || [el("span", { class: "params" }, module), name]),
    el("p", { class: "note" }, benchmark.title && `${benchmark.name}. `, `${higher ? "Higher" : "Lower"} is better`, scaleFor(1, unit)[1] && !SCALES.has(unit) && `, in ${unit}`, "."),
    filters.some(Boolean) && el("div", { class: "controls" }, filters),
    el("div", { class: "controls" },
      correctable && choice("Values", "values", [["raw", "Raw"], ["corrected", "Corrected for the runner"]], values),
      choice("Axis", "axis", [["revision", lines[0].package ? "Release" : "Commit"], ["date", "Date"]], axis),
      choice("Scale", "scale", [["linear", "Linear"], ["log", "Log"]], scale),
      control,
      el("button", { class: "last", type: "button", click: () => downloadCsv(benchmark, panels) }, "Download CSV"),
    ),
    crowded && el("p", { class: "notice" }, "There is room for only some of these series. Narrow the filters to see the others."),
    panels.length ? [grid(charts), rangeBar(project, benchmark, panels[0], traces)] : el("p", { class: "empty" }, "No series has these parameters."),
    el("small", {}, "A triangle marks a change. Thick lines are fitted levels, with the noise shaded around them; upright bars span the middle half of the rounds. ",
      shared.corrected ? "What all benchmarks did together, apart from their own changes, is divided out." : "Raw values show a runner's slow day, which is no change."),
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
