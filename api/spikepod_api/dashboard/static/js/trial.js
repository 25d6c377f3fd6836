// "Try a recording": sends a file to the job's model, and shows the answer.
// The box appears when the job succeeds, so the listeners are the document's.

import { call } from "./api.js";
import { element, sentence } from "./dom.js";

const MOST_BARS = 5;
const MOST_ROWS = 50;
const MOST_RUNS = 12;
const count = (number) => number.toLocaleString("en");
const figure = (value) => (value === null ? "–" : String(Number(value.toPrecision(5))));
const note = (text) => element("p", { className: "muted footnote" }, text);
const notice = (kind, text) => element("p", { className: `notice ${kind}` }, text);

const pairs = (rows) =>
  element(
    "dl",
    { className: "pairs" },
    ...rows.slice(0, MOST_ROWS).flatMap(([key, value]) => [element("dt", {}, key), element("dd", {}, value)]),
  );

function runsOf(labels) {
  const runs = [];
  for (const label of labels) {
    if (runs.at(-1)?.label === label) runs.at(-1).steps++;
    else runs.push({ label, steps: 1 });
  }
  const shown = runs.slice(0, MOST_RUNS).map(({ label, steps }) => `${label} ×${count(steps)}`);
  return shown.join(", ") + (runs.length > MOST_RUNS ? ", …" : "");
}

const eachStep = (row) => Array.isArray((row.values ?? row.logits)[0]);
const lastValues = (row) => (eachStep(row) ? row.values.at(-1) : row.values);

function inBrief(row) {
  if (row.values) return lastValues(row).slice(0, MOST_RUNS).map(figure).join(", ");
  return eachStep(row) ? runsOf(row.class) : row.class;
}

function bars(logits, classes) {
  const top = logits.reduce((one, other) => Math.max(one, other));
  const weights = logits.map((logit) => Math.exp(logit - top));
  const total = weights.reduce((one, other) => one + other);
  const shares = weights.map((weight, n) => [classes[n], weight / total]).sort((a, b) => b[1] - a[1]);
  const bar = ([name, value]) =>
    element(
      "li",
      {},
      element("span", { title: name }, name),
      element("progress", { className: "running", value, ariaHidden: "true" }),
      element("span", {}, `${(100 * value).toFixed(1)}%`),
    );
  return element("ul", { className: "bars" }, ...shares.slice(0, MOST_BARS).map(bar));
}

function shown({ items, classes }) {
  const [row] = items;
  const stepNote = row.values ? "At the last step." : "Each class in turn, with its steps.";
  const notes = eachStep(row) ? [note(stepNote)] : [];
  if (items.length > 1) {
    if (items.length > MOST_ROWS) notes.push(note(`The first ${MOST_ROWS} of ${count(items.length)} samples.`));
    return [pairs(items.slice(0, MOST_ROWS).map((each) => [each.sample, inBrief(each)])), ...notes];
  }
  if (row.values) return [pairs(lastValues(row).map((value, n) => [classes[n], figure(value)])), ...notes];
  if (eachStep(row)) return [element("p", {}, inBrief(row)), ...notes];
  const verdict = element("p", { className: "verdict" }, row.class);
  return [verdict, bars(row.logits, classes), note("The softmax of the model's outputs.")];
}

let latest;
let saved;

function savingLink(items) {
  URL.revokeObjectURL(saved);
  saved = URL.createObjectURL(new Blob([JSON.stringify(items)], { type: "application/json" }));
  return note(element("a", { href: saved, download: "predictions.json" }, "Save the whole answer as JSON"));
}

async function ask(box) {
  const { file, settings } = box.querySelector("form").elements;
  const [body] = file.files;
  const show = (...nodes) => box.querySelector("[role=status]").replaceChildren(...nodes);
  latest?.abort();
  const { signal } = (latest = new AbortController());
  if (!body) return show();
  if (body.size > Number(box.dataset.limit)) {
    return show(notice("error", `${body.name} is too large: run spikepod predict on it instead`));
  }
  const lines = settings.value.split("\n").filter((line) => line.trim());
  const query = new URLSearchParams([["name", body.name], ...lines.map((line) => ["set", line])]);
  show(element("p", { className: "muted" }, "Running the model…"));
  try {
    const answer = await call("POST", `${box.dataset.route}?${query}`, { body, signal });
    const warnings = answer.warnings.map((text) => notice("warning", sentence(text)));
    if (!signal.aborted) show(...warnings, ...shown(answer), savingLink(answer.items));
  } catch (refusal) {
    if (!signal.aborted) show(notice("error", refusal.message));
  }
}

function listen(type, act) {
  document.addEventListener(type, (event) => {
    const box = event.target.closest?.("#trial");
    if (box) act(box, event);
  });
}

listen("change", ask);
listen("dragover", (box, event) => {
  event.preventDefault();
  box.classList.add("dropping");
});
listen("dragleave", (box) => box.classList.remove("dropping"));
listen("drop", (box, event) => {
  box.classList.remove("dropping");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  box.querySelector("[type=file]").files = event.dataTransfer.files;
  ask(box);
});
