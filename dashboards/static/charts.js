"use strict";

// Okabe and Ito's colours, which stay apart under colour blindness.
const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8a8a8a"];
const DASHES = ["solid", "dash", "dot", "dashdot"];
const MOST_TICKS = 14;

// plotly reads a little HTML in every label.
const asText = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(name);

function hover(point, trace, revisions) {
  const { label, date, subject } = revisions[point.x];
  const lines = [subject.slice(0, 70), trace.name, point.text, point.change].filter(Boolean);
  return [`<b>${asText(label)}</b> ${date}`, ...lines.map(asText)].join("<br>");
}

function valueTrace(trace, index, revisions) {
  const { points } = trace;
  const colour = COLOURS[index % COLOURS.length];
  const changeColour = (point) => themed(point.kind === "regression" ? "--bad" : "--good");
  return {
    name: asText(trace.name),
    legendgroup: String(index),
    mode: "lines+markers",
    x: points.map((point) => point.x),
    y: points.map((point) => point.y ?? null),
    hovertext: points.map((point) => hover(point, trace, revisions)),
    hoverinfo: "text",
    line: { color: colour, width: 1.8, dash: DASHES[index % DASHES.length] },
    marker: {
      symbol: points.map((point) => (point.kind ? `triangle-${point.up ? "up" : "down"}` : "circle")),
      size: points.map((point) => (point.kind ? 14 : points.length > 100 ? 3 : 6)),
      color: points.map((point) => (point.kind ? changeColour(point) : colour)),
      opacity: 1,
      line: { width: 0 },
    },
    error_y: {
      array: points.map((point) => Math.max(0, point.high - point.y)),
      arrayminus: points.map((point) => Math.max(0, point.y - point.low)),
      color: colour,
      thickness: 1,
      width: 0,
    },
  };
}

function failureTrace(metric, revisions) {
  const failed = metric.traces.flatMap((trace) =>
    trace.points.filter((point) => point.failed).map((point) => ({ point, trace })),
  );
  return {
    name: "failed",
    mode: "markers",
    yaxis: "y2",
    x: failed.map(({ point }) => point.x),
    y: failed.map(() => 0.04),
    hovertext: failed.map(({ point, trace }) => hover(point, trace, revisions)),
    hoverinfo: "text",
    marker: { symbol: "x", size: 10, color: themed("--bad") },
  };
}

function ticks(revisions, [first, last], width) {
  const visible = revisions.map((_, x) => x).filter((x) => x >= first && x <= last);
  const stride = Math.ceil(visible.length / Math.min(MOST_TICKS, width / 45));
  const tickvals = visible.filter((_, i) => i % stride === 0);
  return { tickvals, ticktext: tickvals.map((x) => asText(revisions[x].label)) };
}

function draw(plot, chart, metric, logScale) {
  const { revisions } = chart;
  const failures = failureTrace(metric, revisions);
  const traces = metric.traces.map((trace, index) => valueTrace(trace, index, revisions));
  const grid = { gridcolor: themed("--line"), zeroline: false, automargin: true };
  const layout = {
    margin: { t: 30, r: 10, b: 40, l: 50 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { color: themed("--text"), family: "system-ui, sans-serif" },
    hovermode: "closest",
    hoverlabel: { align: "left" },
    showlegend: metric.traces.some((trace) => trace.name),
    legend: { orientation: "h", y: 1.02, yanchor: "bottom" },
    xaxis: { ...grid, showgrid: false, ...ticks(revisions, [0, revisions.length], plot.clientWidth) },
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
  redraw().then(() => labelZoomedRange(plot, chart.revisions));
}
