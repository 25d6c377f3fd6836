// The page for a new job or sweep: checks the draft as it changes, and submits it.

import { call } from "./api.js";
import { debounced, element, onClick, sentence, toast } from "./dom.js";
import * as drafts from "./drafts.js";
import * as specForm from "./spec_form.js";
import { showTask } from "./task_form.js";
import { offerUpload } from "./upload.js";

const byId = (id) => document.getElementById(id);
const [editor, yaml, search, submit] = ["editor", "yaml", "search", "submit"].map(byId);
const FIELD_OF = { "halving.epoch": "halving" };
const readings = JSON.parse(editor.dataset.readings);
const readingInputs = [...byId("upload").querySelectorAll("[name^='data.']")].map(
  ({ name }) => editor.elements[name],
);
let latest = 0;
let requestKey;
let edited = false;
let yamlIsCurrent = true; // until the form changes, the YAML keeps its comments

const searchTexts = () =>
  Object.fromEntries([...search.elements].map((input) => [input.name, input.value]));

function draft() {
  const sweep = search.hidden ? null : searchTexts();
  return { sweep, ...(yaml.hidden ? specForm.read() : { yaml: yaml.value }) };
}

/** All that the user has entered, whether it is in view or not. */
const snapshot = () => ({
  ...specForm.read(),
  mode: yaml.hidden ? "form" : "yaml",
  yaml: yaml.value,
  yamlIsCurrent,
  search: searchTexts(),
  asSweep: !search.hidden,
});

function restore(kept) {
  specForm.fill([kept.texts, kept.layers]);
  [yaml.value, yamlIsCurrent] = [kept.yaml, kept.yamlIsCurrent];
  for (const input of search.elements) input.value = kept.search[input.name] ?? "";
  [byId("as-sweep").checked, search.hidden] = [kept.asSweep, !kept.asSweep];
  showMode(kept.mode);
}

function showMode(mode) {
  [yaml.hidden, byId("form").hidden] = [mode === "form", mode !== "form"];
  for (const tab of document.querySelectorAll("[data-mode]")) {
    tab.ariaPressed = tab.dataset.mode === mode;
  }
}

/** The input that a problem is about: that of its key, or of the nearest key above. */
function inputFor(key) {
  const input = key && editor.querySelector(`[name="${CSS.escape(FIELD_OF[key] ?? key)}"]`);
  if (input) return input.closest("[hidden]") ? null : input;
  return key.includes(".") ? inputFor(key.slice(0, key.lastIndexOf("."))) : null;
}

function showProblems(problems) {
  for (const note of editor.querySelectorAll(".field .error")) note.remove();
  for (const input of editor.querySelectorAll("[aria-invalid]")) input.ariaInvalid = null;
  const entries = problems.map(({ field, message }) => {
    const input = inputFor(field);
    if (input) {
      input.ariaInvalid = true;
      input.after(element("small", { className: "error" }, message));
      input.closest("details")?.setAttribute("open", "");
    }
    return element("li", {}, field && element("code", {}, field), ` ${message}`);
  });
  byId("problems").replaceChildren(...entries);
}

/** An empty field shows what it stands for: the dataset's setting, or else the default. */
function showInherited() {
  const inherited = readings[editor.elements["data.source"].value] ?? {};
  for (const input of readingInputs) {
    input.dataset.default ??= input.placeholder;
    input.placeholder = inherited[input.name] ?? input.dataset.default;
  }
  showTask();
}

async function check() {
  showInherited();
  const turn = ++latest;
  const answer = await call("POST", "/new/check", { body: draft() }).catch((refusal) => ({
    problems: [{ field: "", message: sentence(refusal.message) }],
  }));
  if (turn === latest) {
    showProblems(answer.problems);
    byId("plan").innerHTML = answer.plan ?? ""; // rendered, and escaped, by the server
  }
  return answer;
}

const checkSoon = debounced(check, 250);

function changed() {
  edited = true;
  begin();
  drafts.keep(snapshot());
}

function begin() {
  // The same draft sent twice is one job, even if the first answer was lost.
  requestKey = crypto.getRandomValues(new Uint32Array(4)).join("-");
  checkSoon();
}

async function switchTo(mode) {
  if ((mode === "form") === yaml.hidden) return;
  const answer = await check();
  if (mode === "form" ? !answer.form : typeof answer.yaml !== "string") {
    if (answer.body) return toast("The form cannot hold this spec exactly. Go on in YAML.");
    return toast("Mend the problem first, so that nothing is lost in the switch.");
  }
  if (mode === "form") specForm.fill(answer.form);
  else if (!yamlIsCurrent) yaml.value = answer.yaml;
  yamlIsCurrent = true;
  showMode(mode);
  showInherited();
  if (edited) drafts.keep(snapshot());
  showProblems(answer.problems);
}

editor.addEventListener("input", ({ target }) => {
  if (target.closest("#form")) yamlIsCurrent = false;
  search.hidden = !byId("as-sweep").checked;
  changed();
});

editor.addEventListener("focusin", ({ target }) => {
  const field = target.closest(".field");
  if (field) byId("help").replaceChildren(element("code", {}, target.name), ` ${field.title}`);
  if (field && !field.title) byId("help").replaceChildren();
});

// Enter in a field would start a job by accident.
editor.addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  if (event.ctrlKey || event.metaKey) submit.click();
  else if (event.target.matches("input, select")) event.preventDefault();
});

editor.addEventListener("submit", async (event) => {
  event.preventDefault();
  const things = search.hidden ? "jobs" : "sweeps";
  submit.disabled = true;
  try {
    const { body } = await check();
    if (!body) return (editor.querySelector("[aria-invalid]") ?? yaml).focus();
    const headers = { "Idempotency-Key": requestKey };
    const { id } = await call("POST", `/api/v1/${things}`, { body, headers });
    if (edited) drafts.keep({ ...snapshot(), submitted: true });
    location.assign(`/${things}/${id}`);
  } catch (refusal) {
    toast(sentence(refusal.message));
  } finally {
    submit.disabled = false;
  }
});

onClick("[data-mode]", (tab) => switchTo(tab.dataset.mode));

offerUpload(({ texts, suggested }) => {
  readings[suggested["data.source"]] = texts;
  for (const input of readingInputs) input.value = ""; // they were for other data
  for (const [key, value] of Object.entries({ "data.steps": "", "data.dt": "", ...suggested })) {
    specForm.set(editor.elements[key], String(value));
    editor.elements[key].dispatchEvent(new Event("input"));
  }
  yamlIsCurrent = false;
  changed();
});

onClick("#discard", () => {
  drafts.discard();
  location.reload();
});

const [kept, start] = [drafts.recall(), JSON.parse(editor.dataset.start)];
if (kept) restore(kept);
else if (start) specForm.fill(start);
else showMode("yaml");
[edited, byId("restored").hidden] = [Boolean(kept), !kept];
addEventListener("pageshow", begin);
addEventListener("focus", checkSoon); // another tab may have signed in, or added a dataset
