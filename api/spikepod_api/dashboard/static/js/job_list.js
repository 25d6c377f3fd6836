// Filters, sorts and pages without a reload, so that ticks last until Compare is pressed.

import { debounced, onClick } from "./dom.js";
import { refresh } from "./live.js";
import "./ticks.js";

const filters = () => document.getElementById("filters");

function applyFilters() {
  const url = new URL(location);
  url.searchParams.delete("page");
  for (const [key, value] of new FormData(filters())) {
    if (value) url.searchParams.set(key, value);
    else url.searchParams.delete(key);
  }
  history.replaceState(history.state, "", url);
  refresh();
}

const applySoon = debounced(applyFilters, 200);

document.addEventListener("input", ({ target }) => {
  if (target.closest("#filters")) applySoon();
});
document.addEventListener("submit", (event) => {
  if (event.target === filters()) event.preventDefault();
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.closest("#filters") || !filters()) return;
  event.preventDefault();
  filters().q.focus();
});

onClick("a[data-in-place]", async (link, event) => {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(history.state, "", link.href);
  const paged = link.closest(".pager");
  await refresh();
  if (paged) scrollTo(0, 0);
});
addEventListener("popstate", () => {
  const query = new URLSearchParams(location.search);
  for (const input of filters()?.elements ?? []) input.value = query.get(input.name) ?? "";
  refresh();
});
