// The spec's form as plain texts by key. The server turns them into a spec, and back.

import { element, onClick } from "./dom.js";

const form = document.getElementById("form");
const layers = document.getElementById("layers");
const inputs = () => [...form.querySelectorAll("[name]")];

function numberLayers() {
  [...layers.children].forEach((layer, index) => {
    for (const input of layer.querySelectorAll("[name]")) {
      input.name = input.name.replace(/^(model\.layers)\.[^.]+/, `$1.${index}`);
    }
    layer.querySelector("[data-action=remove-layer]").disabled = layers.children.length === 1;
  });
}

const KEYS = { dense: /\.\d+\.(size|recurrent|storage|(recurrent_)?delay\.\w+)$/, conv: /\.(conv|pool)\./ };
const inputsOf = (layer, kind) =>
  [...layer.querySelectorAll("[name]")].filter((input) => KEYS[kind].test(input.name));
const channelsOf = (layer) => layer.querySelector('[name$=".conv.channels"]');

/** Hides the other kind's keys, but for those that hold something, which the plan will refuse. */
function showKind(layer, kind = channelsOf(layer).value ? "conv" : "dense") {
  for (const button of layer.querySelectorAll("[data-kind]")) {
    const chosen = button.dataset.kind === kind;
    button.ariaPressed = chosen;
    for (const input of inputsOf(layer, button.dataset.kind)) {
      input.closest(".field").hidden = !chosen && !input.value;
    }
  }
}

function addLayer() {
  layers.append(document.getElementById("layer").content.cloneNode(true));
  numberLayers();
  return layers.lastElementChild;
}

export function read() {
  const filled = inputs().filter((input) => input.value);
  const texts = Object.fromEntries(filled.map((input) => [input.name, input.value]));
  for (const chosen of layers.querySelectorAll("[data-kind=conv][aria-pressed=true]")) {
    const channels = channelsOf(chosen.closest("li"));
    texts[channels.name] ??= channels.placeholder;
  }
  return { texts, layers: layers.children.length };
}

export function set(input, text) {
  const listed = [...(input.options ?? [])].some((option) => option.value === text);
  if (input.name === "data.source" && !listed) {
    const label = text.replace(/^dataset:/, "").replace(/^(sha256:.{12}).*/, "$1…");
    input.querySelector("optgroup").append(element("option", { value: text }, label));
  }
  input.value = text;
  if (input.selectedIndex === -1) input.value = ""; // the default, which has no value of its own
  if (input.value) input.closest("details")?.setAttribute("open", "");
}

export function fill([texts, layerCount]) {
  layers.replaceChildren();
  for (let count = 0; count < layerCount; count++) addLayer();
  for (const input of inputs()) set(input, texts[input.name] ?? "");
  for (const layer of layers.children) showKind(layer);
}

const changed = () => form.dispatchEvent(new Event("input", { bubbles: true }));

onClick("#add-layer", () => {
  const above = [...(layers.lastElementChild?.querySelectorAll("[name]") ?? [])];
  const added = addLayer().querySelectorAll("[name]");
  above.forEach((input, index) => set(added[index], input.value));
  const layer = layers.lastElementChild;
  showKind(layer, layer.previousElementSibling?.querySelector("[aria-pressed=true]").dataset.kind);
  layer.querySelector(".field:not([hidden]) [name]").focus();
  changed();
});

onClick("[data-kind]", (button) => {
  const [layer, kind] = [button.closest("li"), button.dataset.kind];
  for (const input of inputsOf(layer, kind === "conv" ? "dense" : "conv")) input.value = "";
  showKind(layer, kind);
  changed();
});

onClick("[data-action=remove-layer]", (button) => {
  button.closest("li").remove();
  numberLayers();
  document.getElementById("add-layer").focus();
  changed();
});
