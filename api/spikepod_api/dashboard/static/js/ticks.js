// The jobs that are ticked for Compare. They are kept with the history's entry, for Back and reload.

import { call } from "./api.js";

const MAX_COMPARED = 10;
const [compare, untick] = ["compare", "untick"].map((id) => document.getElementById(id));
const ticked = new Set(history.state?.ticked);
const query = (ids) => new URLSearchParams([...ids].map((id) => ["job", id]));
const boxes = () => [...document.querySelectorAll(".tick input")];

function show() {
  for (const box of boxes()) {
    box.checked = ticked.has(box.value);
    box.disabled = !box.checked && ticked.size >= MAX_COMPARED;
  }
  compare.disabled = ticked.size < 2;
  compare.textContent = ticked.size ? `Compare ${ticked.size}` : "Compare";
  untick.hidden = ticked.size === 0;
  history.replaceState({ ticked: [...ticked] }, "");
}

/** A ticked job that the list lacks is on another page, or has been deleted. */
async function catchUp() {
  show();
  const unseen = [...ticked].filter((id) => !document.getElementById(`job-${id}`));
  if (unseen.length === 0) return;
  const existing = await call("GET", `/compare/existing?${query(unseen)}`).catch(() => unseen);
  for (const id of unseen) if (!existing.map(String).includes(id)) ticked.delete(id);
  show();
}

document.addEventListener("input", ({ target }) => {
  if (!target.matches(".tick input")) return;
  ticked[target.checked ? "add" : "delete"](target.value);
  show();
});
untick.addEventListener("click", () => {
  ticked.clear();
  show();
});
compare.addEventListener("click", () => location.assign(`/compare?${query(ticked)}`));
document.addEventListener("refreshed", catchUp);
catchUp();
