// What a benchmark's address selects: lines, series and a range. Charts, commands and the CSV all
// read this one selection. Nothing stands in for what the address names without a notice.
"use strict";

const MOST_AT_FIRST = 6;
const MOST_IN_A_CHART = 24;
const MOST_PANELS = 8;
const EVERY = "*";

const allChanges = (trace) => [...trace.changes, ...trace.growthChanges];
const isMeasured = (value) => !Number.isNaN(value);
const lastColumn = (trace) => trace.cells.findLastIndex(isMeasured);
const troubleOf = (trace) =>
  Math.max(0, ...allChanges(trace).filter(({ open }) => open).map(({ size }) => Math.abs(size ?? 1)));
const valueOf = (trace, name) => trace.params.find(([key]) => key === name)?.[1];

/** The names of its parameters, which change when a benchmark gains or loses one. */
const shapeOf = (trace) => trace.params.map(([name]) => name).join(", ");
const askedNames = () => unique([...view.keys()]).filter((key) => key.startsWith("p.")).map((key) => key.slice(2));

/** By the first score, and then by the next. */
const bestFirst = (items, ...scores) => [...items].sort((a, b) => scores.reduce((order, score) => order || score(b) - score(a), 0));

function isAsked([name, value, short]) {
  return view.getAll(`p.${name}`).some((asked) => [asked, `'${asked}'`].includes(value) || asked === short);
}

function passesFilters(trace) {
  const passes = (name) => trace.params.some((param) => param[0] === name && isAsked(param));
  return (!view.has("shape") || view.get("shape") === shapeOf(trace)) && askedNames().every(passes);
}

class PageSelection {
  static async of(project, benchmark) {
    const selection = new PageSelection(project, benchmark);
    selection.lines = await Promise.all(selection.chooseLines().map(({ id }) => loadLine(project, id)));
    selection.onLines = benchmark.traces.filter((trace) => selection.lines.some(({ id }) => id === trace.line));
    selection.chooseSeries();
    await selection.findEnds();
    selection.layOut();
    return selection;
  }

  constructor(project, benchmark) {
    this.project = project;
    this.benchmark = benchmark;
    this.notices = [];
    this.passing = benchmark.traces.filter(passesFilters);
  }

  /** Those of the offered values that the address names. */
  asked(key, offered, noun) {
    const unknown = view.getAll(key).filter((value) => value && !offered.includes(value));
    if (unknown.length) this.notices.push(`Nothing was measured for the ${noun} ${unknown.join(", ")} here.`);
    return offered.filter((value) => view.getAll(key).includes(value));
  }

  chooseLines() {
    const own = (traces, line) => traces.filter((trace) => trace.line === line.id);
    const offered = this.project.lines.filter((line) => own(this.benchmark.traces, line).length);
    const [linked] = this.asked("line", offered.map(({ id }) => id), "line");
    const fits = (line) => ["branch", "machine", "env"].filter((key) => view.getAll(key).includes(line[key])).length;
    const passes = (line) => own(this.passing, line).length > 0;
    const trouble = (line) => Math.max(0, ...own(line.watched ? this.passing : [], line).map(troubleOf));
    const ranked = bestFirst(offered, fits, (line) => line.id === linked, passes, trouble);
    const values = (key, lines) => unique(offered.filter((line) => lines.includes(line)).map((line) => line[key]));

    this.branches = values("branch", offered);
    [this.branch = ranked[0].branch] = this.asked("branch", this.branches, "branch");
    const onBranch = ranked.filter((line) => line.branch === this.branch);

    this.machines = values("machine", onBranch);
    const beside = linked ? [] : onBranch.filter((line) => passes(line) && !line.retired);
    const usual = unique([onBranch[0], ...beside].map((line) => line.machine)).slice(0, 2);
    const machines = this.asked("machine", this.machines, "machine");
    this.chosenMachines = machines.length ? machines : usual;
    const onMachines = onBranch.filter((line) => this.chosenMachines.includes(line.machine));

    this.envs = values("env", onBranch);
    const [env] = this.asked("env", [...this.envs, EVERY], "environment");
    const lines = this.chosenMachines.flatMap((machine) => {
      const here = onMachines.filter((line) => line.machine === machine);
      if (!env) return [here.find((line) => line.env === onMachines[0].env) ?? here[0]];
      const fitting = here.filter((line) => [line.env, EVERY].includes(env));
      if (!fitting.length) this.notices.push(`${machine} has measured nothing in ${this.nameOfEnv(env)}.`);
      return fitting;
    });
    this.env = env ?? (lines.every((line) => line.env === lines[0].env) ? lines[0].env : "");
    return lines;
  }

  chooseSeries() {
    const { traces } = this.benchmark;
    const here = this.passing.filter((trace) => this.onLines.includes(trace));
    const [lead] = bestFirst(
      here,
      (trace) => shapeOf(trace) === view.get("n.shape"),
      (trace) => askedNames().length > 0 && trace.params.length === askedNames().length,
      (trace) => trace.params.map(([, value]) => value).join(", ") === view.get("around"),
      troubleOf,
      (trace) => trace.cells.findLastIndex(Number.isFinite),
    );
    const named = traces.find((trace) => shapeOf(trace) === view.get("shape"));
    const filtered = traces.findLast((trace) => askedNames().every((name) => valueOf(trace, name) !== undefined));
    const model = lead ?? named ?? this.passing[0] ?? filtered ?? traces[0];
    this.shapes = unique(traces.map(shapeOf));
    this.shape = shapeOf(model);

    const alike = traces.filter((trace) => shapeOf(trace) === this.shape);
    const candidates = here.filter((trace) => alike.includes(trace));
    this.params = model.params.map(([name], place) => {
      const forms = new Map(alike.map(({ params }) => [params[place][1], params[place]]));
      const values = [...forms.keys()];
      const onGpu = (value) => alike.every((trace) => valueOf(trace, name) !== value || trace.gpu);
      const isFiltered = view.has(`p.${name}`);
      return {
        name,
        values,
        shortOf: (value) => forms.get(value)[2],
        isDevice: values.some(onGpu) && !values.every(onGpu),
        isFiltered,
        chosen: isFiltered ? values.filter((value) => isAsked(forms.get(value))) : values,
      };
    });
    if (lead) this.narrowAround(lead, candidates);
    this.traces = candidates.filter((trace) => this.params.every(({ name, chosen }) => chosen.includes(valueOf(trace, name))));
  }

  /** Until a chart is easy to read. The address keeps it as `n.p.NAME`, so that one filter moves no
   * other. Unlike a filter, it gives way where it would leave nothing to draw. */
  narrowAround(lead, traces) {
    const present = ({ name, chosen }) => chosen.filter((value) => traces.some((trace) => valueOf(trace, name) === value));
    const unfiltered = this.params.filter(({ isFiltered, isDevice }) => !isFiltered && !isDevice);
    const earlier = ({ name }) => view.getAll(`n.p.${name}`);
    const kept = unfiltered.filter((param) => earlier(param).length);
    const holds = traces.some((trace) => kept.every((param) => earlier(param).includes(valueOf(trace, param.name))));
    const free = unfiltered.filter((param) => !(holds && kept.includes(param)));
    for (const param of holds ? kept : []) param.chosen = param.values.filter((value) => earlier(param).includes(value));
    free.sort((a, b) => present(a).length - present(b).length);
    const narrowed = { "n.shape": this.shapes.length > 1 ? this.shape : null };
    for (const param of free) {
      const isCrowded = free.reduce((product, each) => product * present(each).length, 1) > MOST_AT_FIRST;
      const first = unique([valueOf(lead, param.name), ...present(param)]).slice(0, param === free.at(-1) ? MOST_AT_FIRST : 1);
      if (isCrowded) param.chosen = param.values.filter((value) => first.includes(value));
      narrowed[`n.p.${param.name}`] = isCrowded ? param.chosen : null;
    }
    setView(narrowed);
  }

  /** The revisions that `from` and `to` name, also on a line that is no longer shown. */
  async findEnds() {
    const ids = [view.get("on"), view.get("line")].filter((id) => this.project.lines.some((line) => line.id === id));
    const owners = [...this.lines, ...(await Promise.all(ids.map((id) => loadLine(this.project, id))))];
    const find = (name) => owners.map((line) => line.revisions[columnOf(line, name)]).find(Boolean);
    const names = ["from", "to"].map((key) => view.get(key));
    const unknown = names.filter((name) => name && !find(name));
    this.notices.push(...unknown.map((name) => `${name} was not measured here, so it bounds no range.`));
    this.ends = names.map((name) => (name ? find(name) : undefined));
    this.hasRange = names.some(Boolean) && !unknown.length;
  }

  /** Within what its series measured. Null if they have nothing there. */
  rangeOn(line, traces) {
    const range = this.spanOn(line);
    if (!range || !this.ends.some(Boolean)) return range;
    const from = Math.max(range.from, Math.min(...traces.map(({ cells }) => cells.findIndex(isMeasured))));
    const to = Math.min(range.to, Math.max(...traces.map(lastColumn)));
    return from <= to ? { ...range, from, to } : null;
  }

  /** A line that lacks an end takes the revisions that enclose the range by date. */
  spanOn(line) {
    const last = line.revisions.length - 1;
    const exact = this.ends.map((end, i) => (end ? columnOf(line, end.name) : i * last));
    if (Math.min(...exact) >= 0) return { from: Math.min(...exact), to: Math.max(...exact), byDate: false };
    const [start, end] = this.ends.map((each, i) => each?.date ?? (i ? Infinity : -Infinity)).sort((a, b) => a - b);
    const firstFrom = (date) => line.revisions.findIndex((each) => each.date >= date);
    const lastUpTo = (date) => line.revisions.findLastIndex((each) => each.date <= date);
    if (firstFrom(start) < 0 || lastUpTo(end) < 0) return null;
    const nearest = [Math.max(lastUpTo(start), 0), firstFrom(end) < 0 ? last : firstFrom(end)];
    const around = nearest.map((x, i) => (exact[i] < 0 ? x : exact[i]));
    return { from: Math.min(...around), to: Math.max(...around), byDate: true };
  }

  nameOf(trace, without) {
    const varies = (name) => this.params.some((each) => each.name === name && !each.isDevice && each.chosen.length > 1);
    return paramsText(trace.params.filter(([name]) => name !== without && varies(name)));
  }

  /** A panel for each line, with a GPU's rows apart from the CPU's. */
  layOut() {
    this.names = unique(this.traces.map((trace) => this.nameOf(trace)));
    const common = this.params.filter(({ isDevice, chosen }) => isDevice || chosen.length === 1).map(({ name }) => name);
    const sharedBy = (trace) => paramsText(trace.params.filter(([name]) => common.includes(name)));
    const panels = this.lines.flatMap((line) => {
      const own = this.traces.filter((trace) => trace.line === line.id && this.names.indexOf(this.nameOf(trace)) < MOST_IN_A_CHART);
      const range = own.length ? this.rangeOn(line, own) : null;
      const drawn = range ? own.filter(({ cells }) => cells.subarray(range.from, range.to + 1).some(isMeasured)) : [];
      if (!own.length && this.traces.length) this.notices.push(`No series on ${this.titleOf(line)} has these parameters.`);
      else if (own.length && !drawn.length) this.notices.push(`These series have nothing in this range on ${this.titleOf(line)}.`);
      return unique(drawn.map(sharedBy)).map((shared) => ({
        line,
        range,
        title: [shared, this.titleOf(line)].filter(Boolean).join(" · "),
        traces: drawn.filter((trace) => sharedBy(trace) === shared),
      }));
    });
    const telling = panels.filter(({ traces }) => traces.some(({ cells }) => cells.some((value) => value > SKIPPED)));
    const wanted = telling.length ? telling : panels;
    if (this.names.length > MOST_IN_A_CHART || wanted.length > MOST_PANELS) {
      this.notices.push("There is room for only some of these series. Narrow the filters to see the others.");
    }
    this.panels = wanted.slice(0, MOST_PANELS);
  }

  nameOfEnv(env) {
    return this.project.lines.find((line) => line.env === env).envName;
  }

  titleOf(line) {
    return this.envs.length > 1 ? `${line.machine} · ${line.envName}` : line.machine;
  }

  /** The line that the range was chosen on, with all that its panels show. */
  get focus() {
    const chosen = this.project.lines.find(({ id }) => id === view.get("on"));
    const likeness = ({ line, range }) => (line.id === chosen?.id) * 4 + (line.machine === chosen?.machine) * 2 + !range.byDate;
    const [{ line, range }] = [...this.panels].sort((a, b) => likeness(b) - likeness(a));
    return { line, range, traces: this.panels.filter((panel) => panel.line === line).flatMap(({ traces }) => traces) };
  }
}
