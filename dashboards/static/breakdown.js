// Where a benchmark's cost lies: in which phase, and how it grows with size.
"use strict";

const PHASE = "phase:";
const PATTERNS = ["", "/", ".", "\\", "x", "-", "|", "+"];
const MOST_STACKS = 6;
const MOST_BARS = 60;

const phasesOf = (trace) => trace.counters.filter(({ name }) => name.startsWith(PHASE));

function figure(title, legend, height, draw) {
  const plot = el("div", { class: "plot", style: `height:${height}px` });
  const caption = el("figcaption", {}, el("b", {}, title));
  const node = el("figure", { class: "card chart" }, caption, el("ul", { class: "legend" }, legend), plot);
  return { node, draw: () => drawPlot(plot, ...draw(plot.clientWidth)) };
}

/** The series side by side at their last revision, and then each one's history. */
function phaseCharts(panels) {
  const stacks = panels.flatMap(({ line, traces, title, options }) =>
    traces.flatMap((trace) => {
      const phases = phasesOf(trace);
      const columns = [];
      for (let x = options.from; x <= options.to; x++) if (phases.some(({ cells }) => Number.isFinite(cells[x]))) columns.push(x);
      const name = [options.nameOf(trace), panels.length > 1 && title].filter(Boolean).join(" · ");
      return columns.length ? [{ line, phases, columns, name }] : [];
    }),
  );
  const names = unique(stacks.flatMap(({ phases }) => phases.map(({ name }) => name)));
  if (names.length < 2) return { summary: [], histories: [] };
  const secondsIn = (stack, name, x) => stack.phases.find((phase) => phase.name === name)?.cells[x] || 0;
  const totalOf = (stack, x) => names.reduce((sum, name) => sum + secondsIn(stack, name, x), 0);
  const bars = (name, i, values) => ({
    type: "bar",
    name: asText(name.slice(PHASE.length)),
    hovertext: values.map((value) => asText(`${name.slice(PHASE.length)}: ${quantity(value, "seconds")}`)),
    hoverinfo: "text",
    marker: { color: styleOf(i).colour, line: { width: 0 }, pattern: { shape: PATTERNS[i % PATTERNS.length], fillmode: "overlay", fgcolor: themed("card"), size: 7, solidity: 0.14 } },
  });
  const legend = () => names.map((name, i) => legendEntry({ ...styleOf(i), glyph: "■" }, `${i + 1}. ${name.slice(PHASE.length)}`));

  const sideBySide = (width) => {
    const y = stacks.map((_, i) => i);
    const traces = names.map((name, i) => {
      const x = stacks.map((stack) => secondsIn(stack, name, stack.columns.at(-1)));
      return { ...bars(name, i, x), x, y, orientation: "h", width: 0.42 };
    });
    const totals = stacks.map((stack) => totalOf(stack, stack.columns.at(-1)));
    const annotations = stacks.map(({ name, line, columns }, i) => ({
      x: 0, y: i, xanchor: "left", yshift: 19, showarrow: false, font: { color: themed("text") },
      text: `<b>${quantity(totals[i], "seconds")}</b>  ${asText(name)}  at ${asText(line.revisions[columns.at(-1)].label)}`,
    }));
    const xaxis = valueAxis([0, ...totals], "seconds", { zero: true, ticks: width > 500 ? 8 : 4 });
    const yaxis = { visible: false, fixedrange: true, range: [stacks.length - 0.6, -0.7] };
    return [traces, { barmode: "stack", margin: { ...MARGIN, l: 8 }, xaxis, yaxis, annotations }];
  };
  const overTime = (stack) => (width) => {
    const stride = Math.ceil(stack.columns.length / MOST_BARS);
    const columns = stack.columns.filter((_, i) => (stack.columns.length - 1 - i) % stride === 0);
    const traces = names.map((name, i) => {
      const y = columns.map((x) => secondsIn(stack, name, x));
      return { ...bars(name, i, y), x: columns.map((_, place) => place), y };
    });
    const ticks = revisionTicks(stack.line, columns, width - MARGIN.l);
    const xaxis = { ...ticks, tickvals: ticks.tickvals.map((x) => columns.indexOf(x)), fixedrange: true };
    const yaxis = valueAxis(columns.map((x) => totalOf(stack, x)), "seconds", { zero: true, ticks: 4 });
    return [traces, { barmode: "stack", bargap: 0.3, margin: MARGIN, xaxis, yaxis }];
  };
  const histories = stacks.filter(({ columns }) => columns.length > 1).slice(0, MOST_STACKS);
  const summary = stacks.length > 1 || stacks.length > histories.length;
  return {
    summary: summary ? [figure("Side by side", legend(), 50 + 50 * stacks.length, sideBySide)] : [],
    histories: histories.map((stack) => figure(stack.name || "Along the revisions", summary ? [] : legend(), 220, overTime(stack))),
  };
}

/** Log-log, at the last revision of the range, and dotted at the first. */
function growthChart(benchmark, { line, traces, title, options }) {
  const curves = benchmark.growth.flatMap((family) => {
    const members = family.members.map((number) => benchmark.traces[number]);
    const fits = family.fits.filter(([x]) => x >= options.from && x <= options.to);
    if (!fits.length || !members.some((member) => traces.includes(member))) return [];
    const name = options.nameOf(members[0], family.param);
    return [{ family, members, name, fits: unique([fits.at(-1), fits[0]]) }];
  });
  if (!curves.length) return [];
  const legend = curves.map(({ name, fits: [[x, exponent, interval], first] }, i) =>
    legendEntry(
      styleOf(i),
      el("span", {}, name),
      el("b", {}, `exponent ${exponent.toFixed(2)}`),
      el("small", {}, interval && `(${interval.map((end) => end.toFixed(2)).join(" to ")}) `, `at ${line.revisions[x].label}`,
        first && `; dotted, ${first[1].toFixed(2)} at ${line.revisions[first[0]].label}`),
    ),
  );
  const draw = () => {
    const { unit } = traces[0];
    const drawn = curves.flatMap(({ family, members, fits }, i) =>
      fits.map(([x], earlier) => {
        const { colour, symbol } = styleOf(i);
        const y = members.map(({ cells }) => (Number.isFinite(cells[x]) && cells[x] > 0 ? cells[x] : null));
        const hovertext = y.map((value, k) => asText(`${family.sizes[k]}: ${quantity(value ?? NaN, unit)} at ${line.revisions[x].label}`));
        const style = { line: { color: colour, dash: earlier ? "dot" : "solid" }, marker: { symbol, size: earlier ? 5 : 8 } };
        return { x: family.sizes, y, hovertext, hoverinfo: "text", mode: "lines+markers", opacity: earlier ? 0.6 : 1, connectgaps: true, ...style };
      }),
    );
    const sizes = unique(curves.flatMap(({ family }) => family.sizes));
    const xaxis = { ...valueAxis(sizes, "", { log: true }), tickvals: sizes, ticktext: sizes.map((size) => quantity(size, "")) };
    xaxis.title = { text: asText(curves[0].family.param), standoff: 6 };
    return [drawn, { margin: { ...MARGIN, b: 46 }, xaxis, yaxis: valueAxis(drawn.flatMap(({ y }) => y), unit, { log: true }) }];
  };
  return [figure(title, legend, 320, draw)];
}
