// The dialog that uploads a file and makes it a dataset.

import { call, sendFile } from "./api.js";
import { onClick } from "./dom.js";
import { ReadingForm } from "./reading.js";

const dialog = document.getElementById("upload");
const form = dialog.querySelector("form");
const bar = form.querySelector("progress");
const reading = new ReadingForm(form);
const { file, dataset, send, close } = form.elements;
const digests = new WeakMap(); // of the chosen files that have been sent

const nameFor = (fileName) =>
  fileName
    .replace(/(\.tar)?\.[^.]*$/, "")
    .replace(/[^A-Za-z0-9._@-]+/g, "-")
    .replace(/^[._@-]+/, "")
    .slice(0, 100);

async function upload(signal) {
  const [chosen, name] = [file.files[0], dataset.value];
  const settings = await reading.settings(signal);
  const add = () => {
    bar.removeAttribute("value");
    reading.say("Reading the recordings…");
    const body = { name, sha256: digests.get(chosen), reading: settings };
    return call("POST", "/new/dataset", { body, signal });
  };
  try {
    if (digests.has(chosen)) return await add();
  } catch (refusal) {
    if (refusal.status !== 404) throw refusal; // the service no longer has the file
  }
  reading.say("Uploading…");
  digests.set(chosen, await sendFile(chosen, (share) => (bar.value = share), signal));
  return add();
}

function showBusy(busy) {
  [send.disabled, bar.hidden, bar.value] = [busy, !busy, 0];
  close.textContent = busy ? "Stop" : "Close";
}

/** Makes the page's upload buttons work. `done` is given the new dataset. */
export function offerUpload(done) {
  let suggested = "";
  let stop;
  onClick("[data-action=upload]", () => {
    stop?.abort();
    form.reset();
    reading.say("");
    showBusy(false);
    dialog.showModal();
  });
  close.addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => stop?.abort());
  file.addEventListener("change", () => {
    if (["", suggested].includes(dataset.value)) {
      dataset.value = suggested = nameFor(file.files[0]?.name ?? "");
    }
  });
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const { signal } = (stop = new AbortController());
    showBusy(true);
    try {
      const added = await upload(signal);
      if (signal.aborted) return;
      dialog.close();
      done(added);
    } catch (refusal) {
      if (signal.aborted) return; // the dialog may be busy with another file by now
      showBusy(false);
      reading.refuse(refusal);
    }
  });
}
