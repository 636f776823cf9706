// An incident's chart.
"use strict";

const POINTS_AROUND = 40;

async function drawIncident() {
  const holder = document.querySelector("#chart");
  const asked = JSON.parse(holder.dataset.view);
  const project = await loadProject(asked.project);
  const [benchmark, line] = await Promise.all([loadBenchmark(project, asked.name), loadLine(project, asked.line)]);
  const wanted = (trace) => asked.params.some((params) => trace.params.length === Object.keys(params).length && trace.params.every(([name, value]) => params[name] === value));
  const traces = benchmark.traces.filter((trace) => trace.line === line.id && wanted(trace));
  const nameOf = (trace, without) => paramsText(trace.params.filter(([name]) => name !== without));
  const names = unique(traces.map((trace) => nameOf(trace)));
  const moved = traces.flatMap((trace) => trace.counters).filter(({ changes }) => changes.some(({ x }) => x === asked.x));
  const [low, high] = extent(traces.map(({ cells }) => cells[asked.x]));
  const measured = [...line.revisions.keys()].filter((x) => traces.some(({ cells }) => !Number.isNaN(cells[x])));
  const step = measured.indexOf(asked.x);
  const chart = new HistoryChart(project, line, traces, `${line.branch} on ${line.machine}`, {
    from: Math.min(measured[Math.max(0, step - POINTS_AROUND)], measured.filter((x) => x <= asked.since).at(-5) ?? measured[0]),
    to: measured[step + POINTS_AROUND] ?? measured.at(-1),
    focus: asked.x,
    log: high > 8 * low,
    counters: unique(moved.map(({ name }) => name)).slice(0, 1),
    nameOf,
    styleOf: (trace) => styleOf(names.indexOf(nameOf(trace))),
  });
  const since = traces.flatMap((trace) => trace.growthChanges).find(({ x }) => x === asked.x)?.since;
  const sides = { line, traces, title: "Growth, before and after", options: { ...chart.options, from: since, to: asked.x } };
  const figures = [...(asked.growth ? growthChart(benchmark, sides) : []), chart];
  fill(holder, el("div", { class: "panels" }, figures.map(({ node }) => node)));
  for (const each of figures) await each.draw();
}

const redrawIncident = () => drawIncident().catch(showFailure);
redrawIncident();
onRestyle(redrawIncident);
