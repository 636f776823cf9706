// What all plotly charts share: loading, colours and axes.
"use strict";

// plotly is large, so it loads while the page's data do.
const plotlyLoaded = loadScript("static/plotly.min.js").then(() => Boolean(window.Plotly), () => false);

const SERIES_STYLES = [
  ["circle", "●"], ["square", "■"], ["diamond", "◆"], ["star", "★"],
  ["cross", "✚"], ["circle-open", "○"], ["square-open", "□"], ["diamond-open", "◇"],
];

const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
const faded = (colour, opacity) => colour + Math.round(opacity * 255).toString(16).padStart(2, "0");

// plotly reads a little HTML in every label.
const asText = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

function styleOf(index) {
  const count = SERIES_STYLES.length;
  const [symbol, glyph] = SERIES_STYLES[(index + Math.floor(index / count)) % count];
  return { symbol, glyph, colour: themed(`series-${index % count}`) };
}

const legendEntry = ({ colour, glyph }, ...content) =>
  el("li", {}, el("span", { class: "glyph", style: `color:${colour}`, "aria-hidden": true }, glyph), content);

function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (Number.isFinite(value)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return low <= high ? [low, high] : [0, 1];
}

function logTicks(low, high, most) {
  const candidates = [[1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8], [1, 2, 5], [1, 3], [1]].map((factors) => {
    const ticks = [];
    for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; power++) {
      ticks.push(...factors.map((factor) => factor * 10 ** power));
    }
    return ticks.filter((tick) => tick >= low && tick <= high);
  });
  const ticks = candidates.find((each) => each.length <= most) ?? candidates.at(-1);
  return ticks.filter((_, i) => i % Math.ceil(ticks.length / most) === 0);
}

function linearTicks(low, high, most) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const stride = [1, 2, 5, 10].map((factor) => factor * power).find((each) => (high - low) / each <= most);
  const first = Math.ceil(low / stride);
  return Array.from({ length: Math.floor(high / stride) - first + 1 }, (_, i) => (first + i) * stride);
}

/** It spans at least a quarter of the level, so that a calm series looks calm. */
function valueAxis(values, unit, { log = false, zero = false, ticks = 6 } = {}) {
  let [low, high] = extent(values);
  const axis = { gridcolor: themed("grid"), zeroline: false, fixedrange: true, ticklabelstandoff: 6 };
  if (log && low > 0) {
    const margin = Math.max((high / low) ** 0.13, 1.13);
    [low, high] = [low / margin, high * margin];
    Object.assign(axis, { type: "log", range: [low, high].map(Math.log10), tickvals: logTicks(low, high, ticks) });
  } else {
    const margin = Math.max((high - low) * 0.16, (Math.abs(high) / 4 - (high - low)) / 2) || 1;
    const grounded = low >= 0 && (zero || low - margin < high / 4);
    [low, high] = [grounded ? 0 : low - margin, high + margin];
    Object.assign(axis, { type: "linear", range: [low, high], tickvals: linearTicks(low, high, ticks) });
  }
  return { ...axis, ticktext: axis.tickvals.map((tick) => briefly(tick, unit)) };
}

async function drawPlot(plot, traces, layout) {
  if (!(await plotlyLoaded)) {
    plot.style.height = "auto";
    fill(plot, el("p", { class: "notice", role: "alert" }, "The chart cannot be drawn, since static/plotly.min.js did not load. The data are there: try reloading."));
    return;
  }
  if (!plot.isConnected) return;
  const common = {
    paper_bgcolor: "#0000",
    plot_bgcolor: "#0000",
    font: { color: themed("faint"), family: themed("sans"), size: 12 },
    hoverlabel: { bgcolor: themed("card"), bordercolor: themed("line"), font: { color: themed("text") } },
    showlegend: false,
    dragmode: false,
  };
  const config = { displayModeBar: false, showTips: false, doubleClick: false, showAxisDragHandles: false };
  await Plotly.react(plot, traces, { ...common, ...layout }, config);
}

function onRestyle(draw) {
  let [width, timer] = [innerWidth];
  addEventListener("theme", draw);
  const settled = () => {
    if (innerWidth !== width) draw();
    width = innerWidth;
  };
  addEventListener("resize", () => {
    clearTimeout(timer);
    timer = setTimeout(settled, 200);
  });
}

async function loadBenchmark(project, key) {
  const benchmark = await load(project.key, "benchmarks", key);
  if (!benchmark.decoded) {
    for (const trace of benchmark.traces) {
      trace.counters ??= [];
      Object.assign(trace, decodeCells(trace.cells));
      for (const each of trace.counters) each.cells = decode(each.cells);
      trace.spread &&= decode(trace.spread);
      trace.notes = new Map(trace.notes?.map(([x, number]) => [x, benchmark.notes[number]]));
    }
    benchmark.decoded = true;
  }
  return benchmark;
}
