// The lower half of a benchmark's page: its series, changes and failures, and the CSV.
"use strict";

const onlyThese = (trace) => ({ ...noFilters(), shape: shapeOf(trace), ...Object.fromEntries(trace.params.map(([name, value]) => [`p.${name}`, value])) });

function changeLabel(change) {
  const good = change.kind === "improvement" || change.kind === "repaired";
  const tone = change.runner ? "past" : good ? "good" : "bad";
  const [size, rest] = change.size === null ? [good ? "works again" : "fails"] : change.text.split(" (");
  const text = el(change.incident ? "a" : "span", { href: change.incident && ROOT + change.incident }, size);
  return [el("strong", { class: tone }, text), " ", el("span", { class: "note" }, rest && `(${rest}`, change.runner && ` by the ${change.cause}`)];
}

function seriesTable(project, lines, traces) {
  const newest = new Map();
  for (const trace of traces) {
    const key = JSON.stringify([trace.line, trace.params]);
    if (!newest.has(key) || lastColumn(trace) > lastColumn(newest.get(key))) newest.set(key, trace);
  }
  if (newest.size < 2) return null;
  const rows = [...newest].map(([key, trace]) => {
    const line = lines.find(({ id }) => id === trace.line);
    const x = lastColumn(trace);
    const change = allChanges(trace).findLast((each) => each.open) ?? trace.changes.findLast((each) => each.matters && !each.runner);
    const show = () => changeView({ ...onlyThese(trace), machine: line.machine, env: line.env }).then(() => scrollTo(0, 0));
    const name = el("button", { class: "plain", type: "button", "data-control": key, click: show }, paramsText(trace.params) || "no parameters");
    return el("tr", {},
      el("th", { scope: "row" }, name, lines.length > 1 && el("small", {}, `${line.machine} · ${line.envName}`)),
      el("td", {}, cellLabel(trace.cells[x], trace.unit), el("small", { class: "day" }, `${line.revisions[x].label} · ${day(line.revisions[x].date)}`)),
      el("td", {}, change ? [change.open && statusLabel("regressed", "Open"), " ", changeLabel(change), " at ", revisionLink(project, line, change.x)] : el("span", { class: "note" }, "none found")),
    );
  });
  return [heading("Series", "choose one to see it alone"), el("div", { class: "card" }, table("stacked", ["Parameters", "Latest", "Last change"], rows))];
}

function changesTable(project, panels) {
  const changes = panels.flatMap(({ line, traces, options }) =>
    traces.flatMap((trace) =>
      allChanges(trace).filter(({ x, matters }) => matters && x > options.from && x <= options.to).map((change) => ({ line, trace, change })),
    ),
  );
  changes.sort((a, b) => b.line.revisions[b.change.x].date - a.line.revisions[a.change.x].date || b.change.x - a.change.x);
  const rows = changes.slice(0, 100).map(({ line, trace, change }) =>
    el("tr", {},
      el("td", {}, changeLabel(change), el("small", {}, [paramsText(trace.params), panels.length > 1 && line.machine, change.course].filter(Boolean).join(" · "))),
      el("td", {}, revisionLink(project, line, change.since), " → ", revisionLink(project, line, change.x), el("small", {}, line.revisions[change.x].subject)),
      el("td", { class: "note" }, day(line.revisions[change.x].date)),
    ),
  );
  const remark = changes.length > rows.length ? `the newest ${rows.length} of ${changes.length}` : "the newest first";
  return rows.length > 0 && [heading("Changes", remark), el("div", { class: "card" }, table("stacked", ["Change", "Between", "Date"], rows))];
}

function failureList(lines, traces) {
  const places = new Map();
  for (const trace of traces) {
    const line = lines.find(({ id }) => id === trace.line);
    for (const [x, note] of trace.notes) places.set(note, (places.get(note) ?? new Set()).add(line.revisions[x].label));
  }
  const items = [...places].slice(-50).map(([note, labels]) => {
    const [first, ...others] = labels;
    const kind = note.cause === "skipped" ? ["skipped", "Skipped"] : note.expected ? ["expected", "Expected"] : ["failing", `Failed: ${note.cause}`];
    const where = `at ${first}${others.length ? ` and ${others.length} more` : ""}`;
    const summary = el("summary", {}, statusLabel(...kind), " ", note.message.split("\n")[0].slice(0, 200), " ", el("span", { class: "note" }, where));
    return el("details", {}, summary, el("pre", { tabindex: 0 }, note.output || note.message || "No reason was given."));
  });
  return items.length > 0 && [heading("Failures and skips"), el("div", { class: "card failures" }, items)];
}

function csvField(value) {
  if (typeof value === "number") return Number.isFinite(value) ? String(value) : "";
  // A spreadsheet would run text that looks like a formula.
  const text = /^[\s=+\-@]/.test(value) && Number.isNaN(Number(value)) ? `'${value}` : value;
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** What the charts draw: the levels with what was measured, the chosen counters and the phases. */
function downloadCsv(benchmark, charts) {
  const rows = [["benchmark", "params", "version", "machine", "env", "revision", "date", "metric", "value", "unit", "status", "measured"]];
  for (const { line, series, counters, columns } of charts) {
    for (const { trace } of series) {
      const names = [benchmark.name, exactParams(trace.params), trace.version, line.machine, line.env];
      const shown = trace.counters.filter(({ name }) => counters.includes(name) || name.startsWith(PHASE));
      for (const { name, cells, measured, unit } of [{ ...trace, name: "value" }, ...shown]) {
        for (const x of columns.filter((x) => !Number.isNaN(cells[x]))) {
          const stored = measured instanceof Float32Array ? Number(measured[x].toPrecision(7)) : measured?.[x] ?? NaN;
          const { name: revision, date } = line.revisions[x];
          rows.push([...names, revision, day(date), name, cells[x], unit, Number.isFinite(cells[x]) ? "ok" : quantity(cells[x]), stored]);
        }
      }
    }
  }
  const file = new Blob(rows.map((row) => `${row.map(csvField).join(",")}\r\n`), { type: "text/csv" });
  el("a", { href: URL.createObjectURL(file), download: `${view.get("name")}.csv` }).click();
}
