// A dataset's page: its samples, and the form that reads it again in another way.

import { call } from "./api.js";
import "./preview.js";
import { ReadingForm } from "./reading.js";

const form = document.getElementById("reading"); // which only its owner and admins have
const reading = form && new ReadingForm(form);

form?.addEventListener("submit", async (event) => {
  event.preventDefault();
  form.send.disabled = true;
  reading.say("Reading the recordings…");
  try {
    await call("POST", form.action, { body: await reading.settings() });
    location.reload();
  } catch (refusal) {
    reading.refuse(refusal);
    form.send.disabled = false;
  }
});
