// The front page's search. All that it shows is in the page already.
"use strict";

const search = document.querySelector("input[type=search]");
const statusButtons = [...document.querySelectorAll("[role=search] button")];

function filterTiles() {
  const words = (view.get("q") ?? "").toLowerCase().split(/\s+/);
  const status = view.get("status");
  for (const button of statusButtons) button.setAttribute("aria-pressed", button.value === status);
  for (const group of document.querySelectorAll(".group")) {
    const heading = group.querySelector("h3").textContent;
    const tiles = [...group.querySelectorAll("li")];
    for (const tile of tiles) {
      const text = `${heading} ${tile.textContent}`.toLowerCase();
      tile.hidden = (status && tile.dataset.status !== status) || !words.every((word) => text.includes(word));
    }
    group.hidden = tiles.every((tile) => tile.hidden);
  }
  document.querySelector(".empty").hidden = Boolean(document.querySelector(".group:not([hidden])"));
}

function changeFilter(changes) {
  setView(changes);
  filterTiles();
}

search.value = view.get("q") ?? "";
search.addEventListener("input", () => changeFilter({ q: search.value || null }));
search.form.addEventListener("submit", (event) => event.preventDefault());
for (const button of statusButtons) {
  button.addEventListener("click", () => changeFilter({ status: view.get("status") === button.value ? null : button.value }));
}
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
filterTiles();

// The next page is likely to draw a chart. Compiling plotly takes longer than fetching it, and the
// browser keeps what it has compiled.
if (!navigator.connection?.saveData) {
  addEventListener("load", () => loadScript("static/plotly.min.js"));
}
