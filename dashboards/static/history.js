// One line's chart: levels over what was measured, events above, counters below, and a cursor.
"use strict";

const MARGIN = { l: 62, r: 14, t: 8, b: 28 };
const HEIGHTS = { tags: 18, events: 30, values: 300, counter: 104, gap: 30 };
const MOST_MARKERS = 90;
const EVENTS = new Map([
  ["failed", { symbol: "x-thin", glyph: "✕", colour: "bad", text: "failed", y: 0 }],
  ["skipped", { symbol: "line-ew", glyph: "–", colour: "faint", text: "skipped", y: 0 }],
  ["hardware", { symbol: "diamond-open", glyph: "◇", colour: "warn", text: "other hardware", y: 1 }],
  ["dependencies", { symbol: "square-open", glyph: "□", colour: "link", text: "other dependencies", y: 1 }],
  ["version", { symbol: "asterisk", glyph: "✳", colour: "text", text: "benchmark edited", y: 1 }],
]);

const changeColour = (change) => themed(change.runner ? "faint" : change.kind === "regression" ? "bad" : "good");
const changeText = (change) => change.text + (change.gradual ? ", gradually" : "") + (change.runner ? `, by the ${change.cause}` : "");

const weightiestOf = (marks) => marks.filter((mark) => !mark.runner).sort((a, b) => b.open - a.open || Math.abs(b.size ?? 1) - Math.abs(a.size ?? 1));

class HistoryChart {
  /** `options`: from and to (columns), focus, dates, log, counters, nameOf, styleOf, onRange. */
  constructor(project, line, traces, title, options) {
    Object.assign(this, { project, line, options });
    this.columns = Array.from({ length: options.to - options.from + 1 }, (_, i) => options.from + i);
    this.series = traces.map((trace) => {
      const changes = trace.changes.filter((change) => change.size !== null);
      return { trace, cells: trace.cells, measured: trace.measured, changes, name: options.nameOf(trace), style: options.styleOf(trace) };
    });
    this.counters = options.counters.filter((name) => traces.some((trace) => trace.counters.some((c) => c.name === name)));
    this.events = this.findEvents().filter(({ x }) => this.shows(x));
    this.measured = this.columns.filter((x) => traces.some((trace) => !Number.isNaN(trace.cells[x])));
    this.inOrder = options.dates ? inDateOrder(line, this.columns) : new Set(this.columns);
    this.tags = line.package ? [] : line.releases.filter((x) => this.shows(x));
    this.headroom = (this.events.length ? HEIGHTS.events : 0) + (this.tags.length ? HEIGHTS.tags : 0);
    this.build(title);
  }

  shows(x) {
    return x >= this.options.from && x <= this.options.to;
  }

  place(x) {
    return this.options.dates ? this.line.revisions[x].date : x;
  }

  findEvents() {
    const events = [...this.line.events];
    const beginnings = new Map();
    for (const { trace } of this.series) {
      const lacking = (x, kind) => events.push({ x, kind, note: trace.notes.get(x) });
      trace.cells.forEach((value, x) => (value === FAILED ? lacking(x, "failed") : value === SKIPPED && lacking(x, "skipped")));
      const first = trace.cells.findIndex(Number.isFinite);
      if (first >= 0) beginnings.set(trace.version, Math.min(first, beginnings.get(trace.version) ?? first));
    }
    const edits = [...beginnings.values()].sort((a, b) => a - b).slice(1);
    const text = "The benchmark was edited, so values on either side are not compared.";
    return [...events, ...edits.map((x) => ({ x, kind: "version", text }))];
  }

  build(title) {
    const parts = this.headroom + HEIGHTS.values + this.counters.length * (HEIGHTS.counter + HEIGHTS.gap);
    this.plot = el("div", { class: "plot", style: `height:${parts + MARGIN.t + MARGIN.b}px` });
    const longest = Math.max(...this.series.map(({ name }) => name.length));
    this.cursor = el("div", { class: "cursor" });
    this.legend = el("ul", { class: "legend", style: `--entry:${longest + this.counters.join("").length + 11 * (1 + this.counters.length) + (this.series.every(({ trace }) => trace.exact) ? 0 : 22)}ch` });
    this.inspector = el("div", { class: "inspector", role: "status" });
    const follow = (event) => this.inspect(this.nearest(event.clientX));
    const stage = el("div", {
      class: "stage",
      tabindex: 0,
      role: "application",
      "aria-label": "Chart. The arrow keys, Home and End move along the revisions; with Shift, from change to change.",
      "data-control": `chart ${title}`,
      pointermove: follow,
      pointerdown: follow,
      keydown: (event) => this.step(event),
    }, this.cursor, this.plot);
    const keys = [...EVENTS].filter(([kind]) => this.events.some((event) => event.kind === kind));
    const key = keys.map(([, { glyph, colour, text }]) => legendEntry({ glyph, colour: themed(colour) }, text));
    const header = el("figcaption", {}, el("b", {}, title), el("ul", { class: "legend key" }, key));
    this.node = el("figure", { class: "card chart" }, header, this.legend, stage, this.inspector);
    this.inspect(this.options.focus ?? this.measured.at(-1) ?? this.options.to);
  }

  get range() {
    const [low, high] = extent(this.columns.map((x) => this.place(x)));
    const margin = Math.max((high - low) * 0.015, this.options.dates ? 1000 : 0.4);
    return [low - margin, high + margin];
  }

  nearest(clientX) {
    const { left, width } = this.plot.getBoundingClientRect();
    const [low, high] = this.range;
    const wanted = low + ((clientX - left - MARGIN.l) / (width - MARGIN.l - MARGIN.r)) * (high - low);
    const off = (x) => Math.abs(this.place(x) - wanted);
    return this.measured.reduce((best, x) => (off(x) < off(best) ? x : best), this.at);
  }

  step(event) {
    const changes = this.series.flatMap(({ trace }) => trace.changes.map(({ x }) => x));
    const stops = event.shiftKey ? this.measured.filter((x) => changes.includes(x)) : this.measured;
    const targets = {
      ArrowLeft: stops.findLast((x) => x < this.at),
      ArrowRight: stops.find((x) => x > this.at),
      Home: stops[0],
      End: stops.at(-1),
    };
    if (!(event.key in targets) || event.altKey || event.metaKey) return;
    event.preventDefault();
    this.inspect(targets[event.key] ?? this.at);
  }

  inspect(x) {
    if (x === this.at) return;
    this.at = x;
    const [low, high] = this.range;
    const share = (this.place(x) - low) / (high - low);
    this.cursor.style.left = `calc(${MARGIN.l}px + ${share} * (100% - ${MARGIN.l + MARGIN.r}px))`;
    // The versions of a benchmark share an entry.
    const entries = unique(this.series.map(({ name }) => name)).map((name) => {
      const versions = this.series.filter((each) => each.name === name);
      const { trace, cells, style } = versions.find((each) => Number.isFinite(each.cells[x]))
        ?? versions.find((each) => !Number.isNaN(each.cells[x])) ?? versions[0];
      const counts = trace.counters.filter((each) => this.counters.includes(each.name) && Number.isFinite(each.cells[x]));
      const details = counts.map((each) => `${counterTitle(each.name)} ${quantity(each.cells[x], each.unit)}`);
      if (!trace.exact && Number.isFinite(cells[x])) details.unshift(`measured ${quantity(trace.measured[x], trace.unit)}`);
      const level = Number.isFinite(cells[x]) && !trace.exact ? "level " : "";
      return legendEntry(style, el("span", {}, name), el("b", {}, el("span", { class: "note" }, level), quantity(cells[x], trace.unit)), el("small", {}, details.join(" · ")));
    });
    fill(this.legend, entries);
    const { date, subject } = this.line.revisions[x];
    const heading = el("p", {}, revisionLink(this.project, this.line, x), " ", subject, " ", el("small", {}, day(date)));
    fill(this.inspector, heading, el("p", { class: "remarks" }, this.remarksAt(x)));
  }

  remarksAt(x) {
    const changes = this.series.flatMap(({ name, changes }) =>
      changes.filter((change) => change.x === x).map((change) =>
        el(change.incident ? "a" : "span", { href: change.incident && ROOT + change.incident }, name && `${name}: `, changeText(change)),
      ),
    );
    const said = ({ kind, note, text }) =>
      text ?? (!note ? `${kind}; asv stored no cause` : `${kind}${kind === "failed" ? ` (${note.cause})` : ""}: ${note.message.slice(0, 200)}`);
    const events = unique(this.events.filter((event) => event.x === x).map(said));
    return [...changes.slice(0, 3), ...events.map((text) => el("span", {}, text))];
  }

  points(cells, columns) {
    return { cliponaxis: false, x: columns.map((x) => this.place(x)), y: columns.map((x) => cells[x]) };
  }

  valueTraces({ cells, style }, yaxis) {
    const valued = this.columns.filter((x) => Number.isFinite(cells[x]));
    const [columns, late] = [true, false].map((wanted) => valued.filter((x) => this.inOrder.has(x) === wanted));
    const sparse = columns.length <= MOST_MARKERS;
    const points = (kept) => ({ yaxis, ...this.points(cells, kept) });
    const marker = { symbol: style.symbol, color: style.colour, size: sparse && this.plot.clientWidth / columns.length < 28 ? 4.5 : 7 };
    const line = { color: style.colour, width: 2 };
    const apart = late.length ? [{ ...points(late), mode: "markers", marker: { ...marker, size: sparse ? marker.size : 4 } }] : [];
    if (!sparse) return [{ ...points(columns), mode: "lines", line }, { ...points(columns.slice(-1)), mode: "markers", marker }, ...apart];
    return [{ ...points(columns), mode: "lines+markers", line, marker }, ...apart];
  }

  measuredTrace({ trace: { spread }, measured, style }) {
    const valued = this.columns.filter((x) => Number.isFinite(measured[x]));
    const color = faded(style.colour, 0.4);
    // Thousands of markers would be slow to draw.
    if (valued.length > MOST_MARKERS) return { name: "measured", ...this.points(measured, valued.filter((x) => this.inOrder.has(x))), mode: "lines", line: { color, width: 1 } };
    const reach = (end) => valued.map((x) => Math.abs(spread[2 * x + end] - measured[x]) || 0);
    const bars = spread && { error_y: { array: reach(1), arrayminus: reach(0), color, thickness: 1, width: 0 } };
    return { name: "measured", ...this.points(measured, valued), mode: "markers", marker: { color, size: 5 }, ...bars };
  }

  /** A change of the runner is not in the levels, so its mark stands on what was measured. */
  marksOf(series) {
    return series.flatMap(({ cells, measured = cells, changes }) =>
      changes.filter(({ x, matters }) => matters && this.shows(x) && Number.isFinite(cells[x])).map((change) => ({ ...change, y: (change.runner ? measured : cells)[change.x] })),
    );
  }

  markTrace(marks, yaxis) {
    const symbol = marks.map((mark) => `triangle-${mark.size > 0 ? "up" : "down"}${mark.runner ? "-open" : ""}`);
    const marker = { symbol, size: 15, color: marks.map(changeColour), line: { width: 1.5, color: themed("card") } };
    return { name: "changes", yaxis, mode: "markers", x: marks.map(({ x }) => this.place(x)), y: marks.map(({ y }) => y), marker };
  }

  eventTraces() {
    return [...EVENTS].map(([kind, { symbol, colour, y }]) => {
      const x = unique(this.events.filter((event) => event.kind === kind).map((event) => this.place(event.x)));
      const marker = { symbol, size: x.length > MOST_MARKERS ? 4 : 7, color: themed(colour), line: { width: 1.4, color: themed(colour) } };
      return { name: kind, yaxis: "y2", mode: "markers", x, y: x.map(() => y), marker };
    }).filter(({ x }) => x.length);
  }

  /** The first of those that would overlap. */
  spaced(items, pixels) {
    const [low, high] = this.range;
    const least = (pixels / (this.plot.clientWidth - MARGIN.l)) * (high - low);
    const apart = (one, other) => Math.abs(this.place(one.x) - this.place(other.x)) > least;
    return items.reduce((kept, item) => (kept.every((other) => apart(item, other)) ? [...kept, item] : kept), []);
  }

  markLabels(marks, axis) {
    const [low, high] = this.range;
    return this.spaced(weightiestOf(marks), 110).map((mark) => {
      const share = (this.place(mark.x) - low) / (high - low);
      return {
        x: this.place(mark.x),
        y: axis.type === "log" ? Math.log10(mark.y) : mark.y,
        text: `<b>${asText(mark.text.split(" (")[0])}${mark.gradual ? ", gradually" : ""}</b>${this.options.dates ? ` at ${asText(this.line.revisions[mark.x].label)}` : ""}`,
        font: { color: changeColour(mark) },
        bgcolor: faded(themed("card"), 0.85),
        showarrow: false,
        xanchor: share > 0.85 ? "right" : share < 0.1 ? "left" : "center",
        yshift: mark.size > 0 ? 20 : -20,
      };
    });
  }

  async draw() {
    const { dates, log, onRange } = this.options;
    const height = this.plot.clientHeight - MARGIN.t - MARGIN.b;
    const domain = (top, size) => [Math.max(0, 1 - (top + size) / height), 1 - top / height];
    const visible = (series) => series.flatMap(({ cells, measured = cells }) => this.columns.flatMap((x) => [cells[x], measured[x]]));
    const marks = this.marksOf(this.series);
    const traces = [
      ...this.series.flatMap((each) => this.valueTraces(each, "y")),
      ...this.series.filter(({ trace }) => !trace.exact).map((each) => this.measuredTrace(each)),
      this.markTrace(marks, "y"),
      ...this.eventTraces(),
    ];
    const width = this.plot.clientWidth - MARGIN.l - MARGIN.r;
    const changes = this.series.flatMap(({ trace }) => [...trace.changes, ...trace.growthChanges]);
    const marked = weightiestOf(changes.filter(({ x, matters }) => matters && this.shows(x))).map(({ x }) => x);
    const layout = {
      margin: MARGIN,
      hovermode: false,
      dragmode: onRange && matchMedia("(pointer: fine)").matches ? "zoom" : false,
      xaxis: {
        ...(dates ? { type: "date", tickformat: "%Y-%m-%d", tickangle: 0, nticks: Math.floor(width / 90) } : { type: "linear", ...revisionTicks(this.line, this.columns, width, marked) }),
        range: this.range, anchor: "free", position: 0, showgrid: false, zeroline: false, ticks: "outside", tickcolor: themed("line"),
      },
      yaxis: { ...valueAxis(visible(this.series), this.series[0].trace.unit, { log }), domain: domain(this.headroom, HEIGHTS.values) },
      yaxis2: { domain: domain(this.tags.length ? HEIGHTS.tags : 0, HEIGHTS.events), range: [-0.6, 1.6], visible: false, fixedrange: true },
    };
    const label = { showarrow: false, yref: "paper", xanchor: "left", font: { size: 11 } };
    const tags = this.spaced(this.tags.map((x) => ({ x })).reverse(), 64).map(({ x }) => x);
    layout.shapes = tags.map((x) => ({
      type: "line", layer: "below", x0: this.place(x), x1: this.place(x), yref: "paper", y0: 0, y1: 1 - HEIGHTS.tags / height,
      line: { color: themed("rule"), width: 1, dash: "dot" },
    }));
    layout.annotations = [
      ...tags.map((x) => ({ ...label, x: this.place(x), y: 1, yanchor: "top", xanchor: this.place(x) > this.range[1] - (this.range[1] - this.range[0]) / 20 ? "right" : "center", text: asText(this.line.revisions[x].label) })),
      ...this.markLabels(marks, layout.yaxis),
    ];
    this.counters.forEach((name, i) => {
      const series = this.series.flatMap(({ trace, style }) => trace.counters.filter((each) => each.name === name).map((each) => ({ ...each, style })));
      const top = this.headroom + HEIGHTS.values + HEIGHTS.gap + i * (HEIGHTS.counter + HEIGHTS.gap);
      const axis = { ...valueAxis(visible(series), series[0].unit, { log, ticks: 3 }), domain: domain(top, HEIGHTS.counter) };
      layout[`yaxis${i + 3}`] = axis;
      const telling = this.marksOf(series).filter(({ incident }) => incident);
      traces.push(...series.flatMap((each) => this.valueTraces(each, `y${i + 3}`)), this.markTrace(telling, `y${i + 3}`));
      const text = `<b>${asText(counterTitle(name))}</b>`;
      layout.annotations.push({ ...label, xref: "paper", x: 0, y: axis.domain[1], yanchor: "bottom", text });
    });
    if (dates) inUtc(traces, layout);
    await drawPlot(this.plot, traces, layout);
    if (onRange) this.plot.on?.("plotly_relayout", (event) => this.selected(event));
  }

  selected(event) {
    const ends = [event["xaxis.range[0]"], event["xaxis.range[1]"]];
    if (ends[0] === undefined) return;
    const moment = (text) => Date.parse(`${text.replace(" ", "T")}${text.includes(" ") ? "Z" : ""}`);
    const [low, high] = this.options.dates ? ends.map(moment) : ends;
    const columns = this.measured.filter((x) => this.inOrder.has(x));
    const [first, last] = draggedColumns(columns, (x) => this.place(x), low, high) ?? [this.options.from, this.options.to];
    this.options.onRange(this.line, first, last);
  }
}

const counterTitle = (name) => name.replaceAll("_", " ");

/** plotly would read numbers in the visitor's time zone, and the rest of the site speaks of UTC. */
function inUtc(traces, layout) {
  const text = (date) => (date === null ? null : new Date(date).toJSON()?.slice(0, -1));
  for (const trace of traces) trace.x = trace.x.map(text);
  for (const shape of layout.shapes) shape.x0 = shape.x1 = text(shape.x0);
  for (const each of layout.annotations) if (!each.xref) each.x = text(each.x);
  layout.xaxis.range = layout.xaxis.range.map(text);
}
