"use strict";

// Okabe and Ito's colours, which stay apart under colour blindness.
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8a8a8a"];
const DASHES = ["solid", "dash", "dot", "dashdot"];
const MARK_COLOURS = { regression: "--bad", improvement: "--good", runner: "--faint" };
const MOST_TICKS = 14;
const DIGITS = { maximumSignificantDigits: 4 };

// plotly reads a little HTML in every label.
const asText = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

function decoded(text, Kind) {
  return Array.from(new Kind(Uint8Array.from(atob(text), (each) => each.charCodeAt(0)).buffer));
}

function hover(revision, trace, ...details) {
  const { label, date, subject } = revision;
  const lines = [subject.slice(0, 70), trace.name, trace.version, ...details].filter(Boolean);
  return [`<b>${asText(label)}</b> ${date}`, ...lines.map(asText)].join("<br>");
}

function valueTrace(trace, metric, revisions) {
  // The versions of a benchmark share a colour and a legend entry, but no line joins them.
  const index = [...new Set(metric.traces.map(({ name }) => name))].indexOf(trace.name);
  const colour = COLOURS[index % COLOURS.length];
  const x = decoded(trace.x, Int32Array);
  const y = decoded(trace.y, Float32Array);
  const bands = trace.bands && decoded(trace.bands, Float32Array);
  const byPlace = new Map(trace.marks.map((mark) => [mark.x, mark]));
  const marks = x.map((place) => byPlace.get(place));
  const amount = (value) => `${value.toLocaleString("en", DIGITS)} ${metric.unit}`;
  return {
    name: asText(trace.name),
    legendgroup: String(index),
    showlegend: metric.traces.find(({ name }) => name === trace.name) === trace,
    mode: "lines+markers",
    x,
    y: y.map((value) => (Number.isFinite(value) ? value : null)),
    hovertext: x.map((place, i) => hover(revisions[place], trace, amount(y[i]), marks[i]?.text)),
    hoverinfo: "text",
    line: { color: colour, width: x.length > 100 ? 0.7 : 1.8, dash: DASHES[index % DASHES.length] },
    marker: {
      symbol: marks.map((mark) => (mark ? `triangle-${mark.up ? "up" : "down"}` : "circle")),
      size: marks.map((mark) => (mark ? 14 : x.length > 100 ? 3 : 6)),
      color: marks.map((mark) => (mark ? themed(MARK_COLOURS[mark.kind]) : colour)),
      opacity: 1,
      line: { width: 0 },
    },
    error_y: {
      visible: Boolean(bands),
      array: bands ? y.map((value, i) => Math.max(0, bands[2 * i + 1] - value)) : [],
      arrayminus: bands ? y.map((value, i) => Math.max(0, value - bands[2 * i])) : [],
      color: colour,
      thickness: 1,
      width: 0,
    },
  };
}

function failureTrace(metric, revisions) {
  const failed = metric.traces.flatMap((trace) =>
    trace.failures.map(([x, cause]) => ({ x, text: hover(revisions[x], trace, `failed (${cause})`) })),
  );
  return {
    name: "failed",
    mode: "markers",
    yaxis: "y2",
    x: failed.map(({ x }) => x),
    y: failed.map(() => 0.04),
    hovertext: failed.map(({ text }) => text),
    hoverinfo: "text",
    marker: { symbol: "x", size: 8, color: themed("--bad") },
  };
}

function versionBreak(x) {
  const line = { color: themed("--faint"), width: 1, dash: "dot" };
  return { type: "line", x0: x - 0.5, x1: x - 0.5, yref: "paper", y0: 0, y1: 1, line };
}

function ticks(revisions, [first, last], width) {
  const visible = revisions.map((_, x) => x).filter((x) => x >= first && x <= last);
  const stride = Math.ceil(visible.length / Math.min(MOST_TICKS, width / 45));
  const tickvals = visible.filter((_, i) => i % stride === 0);
  return { tickvals, ticktext: tickvals.map((x) => asText(revisions[x].label)) };
}

function draw(plot, chart, metric, logScale) {
  const revisions = LINES[chart.line];
  const failures = failureTrace(metric, revisions);
  const traces = metric.traces.map((trace) => valueTrace(trace, metric, revisions));
  const drawn = [Math.min(...traces.map(({ x }) => x[0])), Math.max(...traces.map(({ x }) => x.at(-1)))];
  const grid = { gridcolor: themed("--line"), zeroline: false, automargin: true };
  const layout = {
    margin: { t: 30, r: 10, b: 40, l: 50 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { color: themed("--text"), family: "system-ui, sans-serif" },
    shapes: chart.breaks.map(versionBreak),
    hovermode: "closest",
    hoverlabel: { align: "left" },
    showlegend: metric.traces.some((trace) => trace.name),
    legend: { orientation: "h", y: 1.02, yanchor: "bottom" },
    xaxis: { ...grid, showgrid: false, ...ticks(revisions, drawn, plot.clientWidth) },
    yaxis: {
      ...grid,
      type: logScale ? "log" : "linear",
      rangemode: "tozero",
      title: { text: asText(metric.unit ? `${metric.name} (${metric.unit})` : metric.name) },
    },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
  };
  const config = {
    responsive: true,
    displaylogo: false,
    modeBarButtons: [["zoom2d", "pan2d", "resetScale2d", "toImage"]],
  };
  const entries = traces.filter((trace) => trace.showlegend).length;
  plot.style.height = `${26 + Math.min(entries, 30) * (entries > 3 ? 0.8 : 0)}rem`;
  return Plotly.react(plot, failures.x.length ? [...traces, failures] : traces, layout, config);
}

function labelZoomedRange(plot, revisions) {
  plot.on("plotly_relayout", (event) => {
    if ("xaxis.range[0]" in event || "xaxis.autorange" in event) {
      const { tickvals, ticktext } = ticks(revisions, plot.layout.xaxis.range, plot.clientWidth);
      Plotly.relayout(plot, { "xaxis.tickvals": tickvals, "xaxis.ticktext": ticktext });
    }
  });
}

for (const section of document.querySelectorAll(".chart")) {
  const chart = JSON.parse(section.querySelector("script").textContent);
  const plot = section.querySelector(".plot");
  const buttons = [...section.querySelectorAll("button")];
  const logScale = section.querySelector("input");
  let shown = 0;

  const redraw = () => {
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", index === shown));
    return draw(plot, chart, chart.metrics[shown], logScale.checked);
  };
  buttons.forEach((button, index) =>
    button.addEventListener("click", () => {
      shown = index;
      redraw();
    }),
  );
  logScale.addEventListener("change", redraw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  redraw().then(() => labelZoomedRange(plot, LINES[chart.line]));
}
