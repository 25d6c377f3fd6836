// The form's task and table of targets, and the keys whose defaults follow from those.

import { sendFile } from "./api.js";
import { sentence } from "./dom.js";

const { elements } = document.getElementById("editor");
const KEYS = ["task", "data.targets", "train.loss", "model.readout.reduce", "data.standardize_targets"];
const [task, targets, loss, reduce, standardize] = KEYS.map((key) => elements[key]);
const part = (selector) => document.querySelector(`#targets ${selector}`);
const [button, file, status] = ["button", "[type=file]", "[role=status]"].map(part);

/** The choice with no value stands for `settled`, or else for the key's usual default. */
function showDefault(select, settled) {
  const empty = select.querySelector('[value=""]');
  empty.dataset.usual ??= empty.text;
  if (select.value === settled) select.value = "";
  for (const option of select.options) option.hidden = Boolean(settled && option.value);
  empty.text = settled || empty.dataset.usual;
}

export function showTask() {
  const regression = task.value === "regression";
  showDefault(loss, regression && "mse");
  showDefault(reduce, targets.value.trim() && "none");
  standardize.closest(".field").hidden = !regression && !standardize.value;
  if (targets.value !== status.dataset.of) status.textContent = "";
}

task.addEventListener("input", () => (loss.value = standardize.value = ""));
targets.addEventListener("input", () => targets.value.trim() && (reduce.value = ""));

function say(text, className = "muted") {
  Object.assign(status, { textContent: text, className }).dataset.of = targets.value;
}

button.addEventListener("click", () => file.click());
file.addEventListener("change", async () => {
  const [chosen] = file.files;
  if (!chosen) return;
  button.disabled = true;
  try {
    const progress = (share) => say(`Uploading, ${Math.round(100 * share)}%`);
    targets.value = `sha256:${await sendFile(chosen, progress, new AbortController().signal)}`;
    say(`Uploaded ${chosen.name}`);
    targets.dispatchEvent(new Event("input", { bubbles: true }));
  } catch (refusal) {
    say(sentence(refusal.message), "error");
  }
  [button.disabled, file.value] = [false, ""];
});
