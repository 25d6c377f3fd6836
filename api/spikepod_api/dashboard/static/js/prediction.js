// The prediction and its target at each step, below a raster's layers and on their time axis.

import { element } from "./dom.js";

const HEIGHT = 100;
const MARGIN = 6;
const number = (value) => String(Number(value.toPrecision(4)));
const isKnown = (value) => value !== null;

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** One unit across is a column of the raster. */
function drawing(columns, label, ...shapes) {
  const frame = { viewBox: `0 0 ${columns} ${HEIGHT}`, preserveAspectRatio: "none" };
  return shape("svg", { ...frame, role: "img", "aria-label": label }, ...shapes);
}

function row(className, title, notes, ...content) {
  const texts = notes.map((text) => element("span", {}, text));
  const caption = element("figcaption", {}, element("b", { title }, title), ...texts);
  return element("figure", { className }, caption, element("div", {}, ...content));
}

function legend(entries) {
  const item = ([className, name]) => element("li", { className }, element("bdi", {}, name));
  return element("ul", { className: "legend" }, ...entries.map(item));
}

function lines({ name, true: targets, predicted }) {
  const known = [...targets, ...predicted].filter(isKnown);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const share = (value) => (high > low ? (high - value) / (high - low) : 0.5);
  const point = (value, at) => `${at + 0.5} ${MARGIN + share(value) * (HEIGHT - 2 * MARGIN)}`;
  // A run starts with a stroke of no length, so that a lone target shows as a dot.
  const stroke = (value, at, all) =>
    isKnown(all[at - 1] ?? null) ? `L${point(value, at)}` : `M${point(value, at)}h0`;
  const path = (values, kind) => {
    const strokes = values.map((value, at) => (isKnown(value) ? stroke(value, at, values) : ""));
    return shape("path", { class: kind, d: strokes.join("") });
  };
  const title = /^\d+$/.test(name) ? `Output ${name}` : name;
  const paths = [path(targets, "target"), path(predicted, "predicted")];
  const range = known.length ? [`${number(low)} to ${number(high)}`] : [];
  const picture = drawing(targets.length, `${title}: the prediction over the target`, ...paths);
  return row("trace", title, range, picture);
}

function valueRows({ outputs, all_outputs: all }) {
  const more = `the first ${outputs.length} of ${all.toLocaleString("en")} outputs`;
  const entries = ["target", "predicted"].map((kind) => [kind, kind]);
  return [...outputs.map(lines), legend(all > outputs.length ? [...entries, ["note", more]] : entries)];
}

function labelRows({ classes, true: targets, predicted }) {
  const nameOf = (label) => classes[label] ?? "other classes";
  const toneOf = (label) => `series-${label < classes.length ? label : 9}`;
  const strip = (title, labels) => {
    const starts = [...labels.keys()].filter((at) => labels[at] !== labels[at - 1]);
    const runs = starts.flatMap((x, index) => {
      const [label, width] = [labels[x], (starts[index + 1] ?? labels.length) - x];
      const box = { class: toneOf(label), x, width, height: HEIGHT };
      return isKnown(label) ? [shape("rect", box, shape("title", {}, nameOf(label)))] : [];
    });
    return row("strip", title, [], drawing(labels.length, `${title} class at each step`, ...runs));
  };
  const seen = [...new Set([...targets, ...predicted])].filter(isKnown).sort((a, b) => a - b);
  const entries = seen.map((label) => [`block ${toneOf(label)}`, nameOf(label)]);
  return [strip("Target", targets), strip("Predicted", predicted), legend(entries)];
}

/** Puts a raster's `values` or `labels`, if it has any, around the time axis in `holder`. */
export function drawPrediction(holder, { values, labels }) {
  if (!values && !labels) return;
  const rows = values ? valueRows(values) : labelRows(labels);
  for (const old of holder.querySelectorAll(".trace, .strip, .legend")) old.remove();
  holder.append(rows.pop());
  holder.querySelector(".axis").before(...rows);
}
