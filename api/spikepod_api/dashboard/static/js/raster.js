// <spike-raster>: one sample's spikes in the input and in each layer, with a slider over epochs.

import { call } from "./api.js";
import { element } from "./dom.js";
import { Feed } from "./feed.js";
import { drawPrediction } from "./prediction.js";
import { colour } from "./theme.js";

const FRAME_MILLISECONDS = 280;

function paint(canvas, { rows, bits }, columns, ink) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d");
  const [step, row] = [canvas.width / columns, canvas.height / rows];
  const across = Math.round(Math.max(1, Math.min(0.6 * step, 3 * devicePixelRatio)));
  const up = Math.round(Math.max(1.6 * devicePixelRatio, 0.8 * row));
  const bytes = atob(bits);
  pen.fillStyle = ink;
  for (let at = 0; at < rows * columns; at++) {
    if (!(bytes.charCodeAt(at >> 3) & (128 >> (at & 7)))) continue;
    const x = ((at % columns) + 0.5) * step - across / 2;
    const y = canvas.height - (Math.floor(at / columns) + 0.5) * row - up / 2;
    pen.fillRect(Math.round(x), Math.round(y), across, up);
  }
}

/** A picture for each channel shown: the more spikes a place had, the stronger its ink. */
function paintMaps(holder, { shape, shown: [count, height, width], levels }, ink) {
  const bytes = atob(levels);
  const pictures = Array.from({ length: count }, (_, channel) => {
    const title = shape[1] > 1 ? `Channel ${channel} of ${shape[0]}` : "A row for each channel";
    const canvas = element("canvas", { width, height, title: `${title}: spikes in all steps` });
    const pen = canvas.getContext("2d");
    pen.fillStyle = ink;
    for (let at = 0; at < height * width; at++) {
      pen.globalAlpha = Math.sqrt(bytes.charCodeAt(channel * height * width + at) / 255);
      pen.fillRect(at % width, Math.floor(at / width), 1, 1);
    }
    return canvas;
  });
  holder.classList.toggle("one-axis", shape[1] === 1);
  holder.replaceChildren(...pictures);
}

function caption({ size, rows, rate, maps }, index) {
  const units = index ? "neurons" : maps ? "inputs" : "channels";
  const count = `${rows < size ? `${rows} of ` : ""}${size.toLocaleString("en")} ${units}`;
  const firing = `${(100 * rate).toFixed(1)}% ${index ? "firing" : "active"}`;
  const name = element("b", {}, index ? `Layer ${index - 1}` : "Input");
  const facts = [...(maps ? [maps.shape.join(" × ")] : []), count, firing];
  return [name, ...facts.map((text) => element("span", {}, text))];
}

function timeAxis(steps) {
  const marks = ["0", "time step", steps.toLocaleString("en")];
  return element("p", { className: "axis" }, ...marks.map((text) => element("span", {}, text)));
}

class SpikeRaster extends Feed {
  #frames = [];
  #attempt;
  #pinned = null; // the epoch that the user chose; with none, the newest is shown
  #player = null;

  constructor() {
    super();
    this.slider = this.querySelector("input");
    this.button = this.querySelector("button");
    this.slider.addEventListener("input", () => {
      this.#play(false);
      this.#choose(this.slider.valueAsNumber);
    });
    this.button.addEventListener("click", () => this.#play(!this.#player));
    new ResizeObserver(() => this.draw()).observe(this);
  }

  /** Fetches only what is new, unless the job has gone back to a checkpoint. */
  async load(source) {
    const [attempt] = this.getAttribute("revision").split("-");
    const held = attempt === this.#attempt ? this.#frames.filter((frame) => frame.kept) : [];
    const added = await call("GET", `${source}?first=${(held.at(-1)?.epoch ?? -1) + 1}`);
    [this.#frames, this.#attempt] = [[...held, ...added], attempt];
  }

  #choose(position) {
    this.#pinned = position < this.#frames.length - 1 ? this.#frames[position].epoch : null;
    this.draw();
  }

  #play(playing) {
    clearInterval(this.#player);
    this.#player = null;
    this.button.ariaPressed = playing;
    if (!playing) return;
    if (this.#pinned === null) this.#choose(0);
    this.#player = setInterval(() => {
      this.#choose(this.slider.valueAsNumber + 1);
      if (this.#pinned === null) this.#play(false);
    }, FRAME_MILLISECONDS);
  }

  draw() {
    const frames = this.#frames;
    if (frames.length === 0) return;
    const position = frames.findLastIndex(({ epoch }) => epoch <= (this.#pinned ?? Infinity));
    const frame = frames[Math.max(position, 0)];
    const when = frame.epoch ? `Epoch ${frame.epoch.toLocaleString("en")}` : "Untrained";
    this.querySelector(".placeholder").hidden = true;
    this.querySelector(".scrubber").hidden = false;
    this.querySelector("output").value = this.slider.ariaValueText = when;
    Object.assign(this.slider, { max: frames.length - 1, value: position });
    this.#describe(frame);
    this.#paintLayers(frame);
    drawPrediction(this.querySelector(".layers"), frame);
  }

  #describe({ sample, label, predicted, values, labels }) {
    const verdict = this.querySelector(".verdict");
    verdict.title = sample;
    if (values || labels) return verdict.replaceChildren("one sample, from its start");
    const judged = this.dataset.metric === "accuracy";
    const className = judged ? (predicted === label ? "good" : "error") : "";
    verdict.replaceChildren(
      ...["one sample of ", element("bdi", {}, label), ", predicted "],
      element("bdi", { className }, predicted),
    );
  }

  #paintLayers({ layers, columns, steps }) {
    const holder = this.querySelector(".layers");
    if (!holder.firstChild) {
      const parts = () => [element("figcaption"), element("canvas")];
      const pictures = (maps) => (maps ? [element("div", { className: "maps" })] : []);
      const figure = ({ maps }) => element("figure", {}, ...parts(), ...pictures(maps));
      holder.append(...layers.map(figure), timeAxis(steps));
    }
    layers.forEach((layer, index) => {
      const [text, canvas, maps] = holder.children[index].children;
      text.replaceChildren(...caption(layer, index));
      const ink = colour(index ? `series-${(index + 1) % 10}` : "input");
      if (maps) paintMaps(maps, layer.maps, ink);
      paint(canvas, layer, columns, ink);
    });
  }
}

customElements.define("spike-raster", SpikeRaster);
