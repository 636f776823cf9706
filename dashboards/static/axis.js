// Where revisions lie along a chart: their labels, their order by date, and what a drag covers.
"use strict";

const LONGEST_LABEL = 16;
const CHARACTER_WIDTH = 7;

/** The `marked` columns get their labels first, and others fill the room that is left. */
function revisionTicks(line, columns, width, marked = []) {
  const labelOf = (x) => line.revisions[x].label.slice(0, LONGEST_LABEL);
  const half = (x) => (labelOf(x).length * CHARACTER_WIDTH) / 2;
  const pixel = (x) => ((columns.indexOf(x) + 0.5) / columns.length) * width;
  const overflows = (x) => pixel(x) + half(x) > width + 14;
  const centre = (x) => pixel(x) - overflows(x) * half(x);
  const usual = columns.reduce((sum, x) => sum + 2 * half(x), 0) / columns.length;
  const stride = Math.ceil(columns.length / Math.max(2, Math.floor(width / (usual + 24))));
  const regular = columns.filter((_, i) => i % stride === Math.floor(stride / 2));
  const ticks = [];
  for (const x of unique([...marked, ...regular])) {
    if (ticks.every((other) => Math.abs(centre(x) - centre(other)) >= half(x) + half(other) + 10)) ticks.push(x);
  }
  ticks.sort((a, b) => a - b);
  const text = (x) => {
    // plotly centres every label, so padding is what keeps the last one inside the chart.
    const label = asText(labelOf(x)) + "\u2007".repeat(overflows(x) * labelOf(x).length);
    return marked.includes(x) ? `<b>${label}</b>` : label;
  };
  return { tickvals: ticks, ticktext: ticks.map(text), tickangle: 0, ticklabeloverflow: "allow" };
}

/** The most columns whose dates never fall. A late patch of an old release is not among them. */
function inDateOrder(line, columns) {
  const dateOf = (x) => line.revisions[x].date;
  const tails = [];
  const earlier = new Map();
  for (const x of columns) {
    const length = tails.findLastIndex((tail) => dateOf(tail) <= dateOf(x)) + 1;
    earlier.set(x, tails[length - 1]);
    tails[length] = x;
  }
  const kept = new Set();
  for (let x = tails.at(-1); x !== undefined; x = earlier.get(x)) kept.add(x);
  return kept;
}

/** The first and last column that a drag covers. A tight one gets the step that it covers most. */
function draggedColumns(columns, place, low, high) {
  const inside = columns.filter((x) => place(x) >= low && place(x) <= high);
  if (inside.length > 1) return [inside[0], inside.at(-1)];
  const covered = ([a, b]) => Math.min(high, place(b)) - Math.max(low, place(a));
  const steps = columns.slice(1).map((x, i) => [columns[i], x]);
  return steps.reduce((best, step) => (covered(step) > covered(best) ? step : best), steps[0]);
}
