// The front page's search, filter and order. Only the revisions are not in the page already.
"use strict";

const MOST_REVISIONS_FOUND = 12;
const SHORTEST_REVISION_SEARCH = 3;

const searchBox = document.querySelector("input[type=search]");
const switches = [...document.querySelectorAll("button[name]")];
const cards = [...document.querySelectorAll("article.incident")];
const entries = [...document.querySelectorAll("[data-terms]")].map((node) => {
  const heading = node.closest(".group")?.querySelector("h3").textContent ?? "";
  const params = JSON.parse(node.dataset.params ?? "[]");
  // The command is the same on every card.
  const shown = [...node.children].filter((child) => !child.matches(".command")).map((child) => child.textContent);
  const link = params.length ? node.querySelector("a[href]") : null;
  const text = [heading, ...shown, node.dataset.terms, ...params.map(([name, value]) => `${name}=${value}`)].join(" ");
  return { node, text, params, link, href: link?.getAttribute("href") };
});

function sortCards() {
  const sorted = view.get("sort") === "date" ? [...cards].sort((a, b) => b.dataset.date - a.dataset.date) : [...cards];
  for (const holder of document.querySelectorAll("[data-cards]")) holder.replaceChildren(...sorted.splice(0, holder.dataset.cards));
}

/** A tile that was found by a parameter leads to that parameter. */
function aimTile({ link, href, params }, query) {
  const words = wordsOf(query).filter((word) => !link.querySelector(".name").textContent.toLowerCase().includes(word));
  const found = params.filter(([name, value]) => words.some((word) => `=${value}`.toLowerCase().includes(word) || word === `${name}=${value}`.toLowerCase()));
  const filters = new URLSearchParams(found.map(([name, value]) => [`p.${name}`, value]));
  link.href = found.length ? `${href}&${filters}` : href;
  link.dataset.opens = found.map(([name, value]) => `${name}=${value}`).join(", ");
}

async function findRevisions(query) {
  const found = new Map();
  for (const project of await load("catalog")) {
    for (const line of await Promise.all(project.lines.map(({ id }) => loadLine(project, id)))) {
      line.revisions.forEach((revision, x) => {
        const key = `${project.key} ${revision.name}`;
        if (!found.has(key) && hasWords(searchedText(revision), query)) found.set(key, { project, line, x, revision });
      });
    }
  }
  return [...found.values()].sort((a, b) => b.revision.date - a.revision.date);
}

function revisionRow({ project, line, x, revision }) {
  const isStop = (column) => line.stops.includes(column);
  const before = line.revisions.findLast((_, column) => column < x && (isStop(x) || !isStop(column)));
  const ends = before ? { a: before.name, b: revision.name } : { a: revision.name };
  const href = pageUrl("compare", { project: project.key, line: line.id, ...ends });
  return el("li", {}, el("a", { href }, el("span", { class: "rev" }, revision.label), " ", revision.subject), el("small", {}, `${project.name} · ${day(revision.date)}`));
}

async function showOverview() {
  const query = (view.get("q") ?? "").trim();
  const status = view.get("status");
  for (const button of switches) button.setAttribute("aria-pressed", button.value === (view.get(button.name) ?? ""));
  sortCards();
  for (const entry of entries) {
    const { node, text } = entry;
    node.hidden = !hasWords(text, query) || Boolean(status && node.dataset.status && node.dataset.status !== status);
    if (entry.link) aimTile(entry, query);
  }
  for (const holder of document.querySelectorAll(".findings, .findings :is(details, .rows, .group)")) {
    holder.hidden = !holder.querySelector("[data-terms]:not([hidden])") && !(holder.matches(":has([name=status])") && status);
    if (holder.matches("details")) holder.open = Boolean(query || (status && holder.querySelector(".group")));
  }
  document.querySelector("#benchmarks > .note").hidden = Boolean(document.querySelector(".grid li:not([hidden])"));
  document.body.classList.toggle("searching", Boolean(query));

  const revisions = query.length < SHORTEST_REVISION_SEARCH ? [] : await findRevisions(query);
  if (query !== (view.get("q") ?? "").trim()) return;
  const section = document.querySelector("#revisions");
  section.hidden = !revisions.length;
  section.querySelector("h2 small").textContent = revisions.length > MOST_REVISIONS_FOUND ? `the newest ${MOST_REVISIONS_FOUND} of ${revisions.length}` : "";
  fill(section.querySelector("ul"), revisions.slice(0, MOST_REVISIONS_FOUND).map(revisionRow));
  document.querySelector(".empty").hidden = revisions.length > 0 || entries.some(({ node }) => !node.hidden);
}

function changeOverview(changes) {
  setView(changes, { undoable: true });
  showOverview();
}

function restoreOverview() {
  searchBox.value = view.get("q") ?? "";
  showOverview();
}

searchBox.addEventListener("input", () => changeOverview({ q: searchBox.value || null }));
searchBox.form.addEventListener("submit", (event) => event.preventDefault());
for (const button of switches) {
  button.addEventListener("click", () => changeOverview({ [button.name]: (view.get(button.name) !== button.value && button.value) || null }));
}
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== searchBox) {
    event.preventDefault();
    searchBox.focus();
  }
});
addEventListener("view", restoreOverview);
restoreOverview();

// The next page is likely to draw a chart. Compiling plotly takes longer than fetching it, and the
// browser keeps what it has compiled. That page says so if it fails.
if (!navigator.connection?.saveData) {
  addEventListener("load", () => loadScript("static/plotly.min.js").catch(() => {}));
}
