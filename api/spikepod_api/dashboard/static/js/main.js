// What every page does: stay live, switch its theme, and run its buttons.
// A button says what it does: data-call="POST /path", with data-confirm, data-yes and data-then.

import { call } from "./api.js";
import { onClick, sentence, toast } from "./dom.js";
import { holdRefresh, refresh } from "./live.js";
import { toggleTheme } from "./theme.js";

function confirmed(question, yes) {
  const dialog = document.getElementById("confirm");
  dialog.querySelector("p").textContent = question;
  dialog.querySelector("[value=yes]").textContent = yes;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

// A button may change or move under the pointer, as Resume becomes Pause. So the second click of
// a double click presses nothing, nor does a key that is held down.
function pressOnce(event) {
  const again = event.type === "click" ? event.detail > 1 : event.repeat && event.key === "Enter";
  if (!again || !event.target.closest("button:not([data-repeats]), th a")) return;
  event.preventDefault();
  event.stopPropagation();
}

for (const type of ["click", "keydown"]) addEventListener(type, pressOnce, { capture: true });

let busy = false;
addEventListener("pageshow", () => (busy = false));

onClick("[data-call]", async (button) => {
  const { call: action, confirm, yes, then } = button.dataset;
  if (busy || (confirm && !(await confirmed(confirm, yes)))) return;
  busy = true;
  holdRefresh(); // or a page whose job has just been deleted would reload, and show a 404
  try {
    await call(...action.split(" "));
    if (then) return location.assign(then);
  } catch (refusal) {
    toast(sentence(refusal.message));
  }
  await refresh();
  busy = false;
});

onClick("[data-action=theme]", toggleTheme);
