// Makes a token, and shows its secret this once.

import { call } from "./api.js";
import { sentence, toast } from "./dom.js";
import { refresh } from "./live.js";

const form = document.getElementById("new-token");
const create = form.querySelector("button");
const box = document.getElementById("secret");
const [secret, copy] = ["input", "button"].map((part) => box.querySelector(part));

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (create.disabled) return;
  create.disabled = true;
  const body = { user: form.user.value, admin: form.admin.checked };
  try {
    secret.value = (await call("POST", "/api/v1/tokens", { body })).token;
  } catch (refusal) {
    return toast(sentence(refusal.message));
  } finally {
    create.disabled = false;
  }
  box.querySelector("span").textContent = body.user;
  [box.hidden, copy.textContent] = [false, "Copy"];
  form.reset();
  await refresh();
  secret.select();
});

copy.addEventListener("click", () => {
  secret.select();
  // The Clipboard API is missing over plain HTTP, as on many a lab's network.
  copy.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
});
