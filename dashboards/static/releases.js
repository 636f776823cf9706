// A heat map of series against releases. It is a table, so that it can be read and linked.
"use strict";

const MOST_RELEASES = 40;
const HOTTEST = Math.log(2.5);

/** Without a unit of the suite's own, which may be long. */
const heatValue = ({ value, row: { unit } }) => quantity(value, SCALES.has(unit) ? unit : "");

function heatCell(project, line, cell, base) {
  if (!Number.isFinite(cell.value)) {
    const [kind, text] = cell.value === FAILED ? ["failed", "✕ failed"] : cell.value === SKIPPED ? ["skipped", "skipped"] : ["never", "·"];
    return el("td", { class: kind, "aria-label": quantity(cell.value) }, text);
  }
  const verdict = base ? judge(base, cell, true) : {};
  if (!verdict.size) return el("td", {}, heatValue(cell), el("small", {}, { edited: "edited", unsure: "can't tell" }[verdict.kind]));
  const { amount, interval } = amountInWords(verdict);
  const [a, b] = [base, cell].map(({ x }) => line.revisions[x]);
  const href = pageUrl("compare", { project: project.key, line: line.id, a: a.name, b: b.name });
  const levels = [base, cell].map(heatValue).join(" → ").replace(/ (\S+)( → \S+ \1)$/, "$2");
  const title = `${amount} ${directionInWords(verdict, cell.row)} ${interval} than ${a.label}`;
  const style = `--heat:${Math.min(1, Math.abs(verdict.size) / HOTTEST)}`;
  return el("td", { class: verdict.kind, style }, el("a", { href, title }, el("b", {}, `${verdict.size > 0 ? "▲" : "▼"} ${amount || directionInWords(verdict, cell.row)}`), el("small", {}, levels)));
}

async function releasesPage() {
  const chosen = await chooseLine((line) => line.releases > 1);
  if (!chosen) {
    const cure = ["No two releases have been measured yet. Measure tagged commits, or published versions with ", el("code", {}, "stepwatch run --releases"), "."];
    return { content: [el("h1", {}, "Releases"), el("p", { class: "empty" }, cure)] };
  }
  const { project, line, controls, notice } = chosen;
  const { rows, releases, releaseCells } = await load(project.key, "rows", line.id);
  const cells = decodeCells(releaseCells);
  const kept = [...releases.entries()].slice(view.has("older") ? 0 : -MOST_RELEASES);
  const columns = kept.map(([k, x]) => cellsByLabel(rows, x, cells, k));
  const against = view.get("against") === "first" ? "first" : "previous";

  const series = [...columns[0].keys()].filter(matchesSearch).map((label) => {
    const own = columns.map((column) => column.get(label));
    const bases = own.map((cell, k) => {
      const earlier = own.slice(0, k).filter(({ value }) => Number.isFinite(value));
      return against === "first" ? (earlier.find(({ row }) => row === cell.row) ?? earlier.at(-1)) : earlier.at(-1);
    });
    return { own, bases, moved: own.some((cell, k) => bases[k] && judge(bases[k], cell, true).size) };
  }).filter(({ own }) => own.some(({ value }) => !Number.isNaN(value)));
  series.sort((p, q) => q.moved - p.moved);

  const titles = kept.map(([, x]) => [line.revisions[x].label, el("small", {}, day(line.revisions[x].date))]);
  const body = firstRows(series).map(({ own, bases }) =>
    el("tr", {}, rowHeading(project, line, own[0].row), own.map((cell, k) => heatCell(project, line, cell, bases[k]))),
  );
  const map = el("div", { class: "card scroll", tabindex: 0 }, table("heat", ["Series", ...titles], body));
  const content = [
    el("h1", {}, `Releases of ${project.name}`),
    el("p", { class: "note" }, "Only a change that detection found is coloured: ", el("span", { class: "key more" }, "worse"), " ", el("span", { class: "key less" }, "better"), ". Every value is the release's level, as on its chart. Series that changed come first."),
    notice,
    el("div", { class: "controls" }, controls, choice("Against", "against", [["previous", "The previous release"], ["first", "The first"]], against), searchField(),
      kept.length < releases.length && chip("older", `Show all ${releases.length} releases`, null, { older: "1" })),
    map,
    moreRows(series),
  ];
  return { content, placed: () => (map.scrollLeft = map.scrollWidth) };
}

startPage(releasesPage);
