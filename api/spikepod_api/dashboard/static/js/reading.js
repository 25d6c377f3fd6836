// The fields that say how a file is read, in the upload dialog and on a dataset's page.

import { call } from "./api.js";
import { element, sentence } from "./dom.js";

export class ReadingForm {
  constructor(form) {
    this.status = form.querySelector("[role=status]");
    this.inputs = [...form.querySelectorAll("[name^='data.']")];
    form.addEventListener("focusin", ({ target }) => {
      if (!this.inputs.includes(target)) return;
      const help = [element("code", {}, target.name), ` ${target.closest(".field").title}`];
      form.querySelector(".help").replaceChildren(...help);
    });
  }

  /** The settings as the API takes them. Throws a `Refusal`. */
  settings(signal) {
    const body = Object.fromEntries(this.inputs.map((input) => [input.name, input.value]));
    return call("POST", "/new/reading", { body, signal });
  }

  say(text, className = "muted") {
    Object.assign(this.status, { textContent: text, className });
    for (const input of this.inputs) input.ariaInvalid = null;
  }

  /** Shows a refusal, and leads to the fields that it names. */
  refuse({ message }) {
    this.say(sentence(message), "error");
    const names = (key) => message.match(/data(\.\w+)+/g)?.some((n) => `${n}.`.startsWith(`${key}.`));
    const asked = this.inputs.filter((input) => names(input.name));
    for (const input of asked) input.ariaInvalid = true;
    asked[0]?.closest("details")?.setAttribute("open", "");
    asked[0]?.focus();
    this.status.scrollIntoView({ block: "nearest" });
  }
}
