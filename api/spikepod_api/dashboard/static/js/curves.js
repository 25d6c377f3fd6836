// <job-curves>: a chart for each figure[data-metric] inside it, of one job or of several runs.

import { call } from "./api.js";
import { element } from "./dom.js";
import { Feed } from "./feed.js";
import { drawLines, loadPlotly } from "./plot.js";

const SHARE = { ticks: "~%", format: (value) => `${(100 * value).toFixed(1)}%` };
const NUMBER = { mayDiverge: true, ticks: ".3~g", format: (value) => value.toPrecision(4) };
const R2 = { floor: -1, ticks: ".3~g", format: (value) => value.toFixed(3) };
const COUNT = { ticks: ".3~s", format: (value) => value.toLocaleString("en") };

const sum = (layers) => layers[0]?.map((_, at) => layers.reduce((all, y) => all + y[at], 0)) ?? [];
const mean = (layers) => sum(layers).map((total) => total / layers.length);

// Each of these gives a function from the jobs to a chart's lines.
const splits = (figure) => ([job]) => [
  { name: "train", series: 1, x: job.epoch, y: job[`train_${figure}`] },
  { name: "validation", series: 0, x: job.epoch, y: job[`val_${figure}`] },
];
const layers = (figure) => ([job]) =>
  job[figure].map((y, index) => ({ name: `layer ${index}`, series: index + 2, x: job.epoch, y }));
const each = (pick) => (jobs) =>
  jobs.map((job, series) => ({ name: job.name || "mean", series, x: job.epoch, y: pick(job) }));

const METRICS = {
  accuracy: { ...SHARE, pick: splits("accuracy"), marksBest: true },
  r2: { ...R2, pick: splits("r2"), marksBest: true },
  loss: { ...NUMBER, pick: splits("loss"), marksBest: true },
  firing_rate: { ...SHARE, pick: layers("firing_rate") },
  dropped_spikes: { ...COUNT, pick: layers("dropped_spikes"), ifZero: "None dropped" },
  val_accuracy: { ...SHARE, pick: each((job) => job.val_accuracy ?? []) },
  train_accuracy: { ...SHARE, pick: each((job) => job.train_accuracy ?? []) },
  val_r2: { ...R2, pick: each((job) => job.val_r2 ?? []) },
  train_r2: { ...R2, pick: each((job) => job.train_r2 ?? []) },
  val_loss: { ...NUMBER, pick: each((job) => job.val_loss) },
  train_loss: { ...NUMBER, pick: each((job) => job.train_loss) },
  mean_rate: { ...SHARE, pick: each((job) => mean(job.firing_rate)) },
  all_dropped: { ...COUNT, pick: each((job) => sum(job.dropped_spikes)), ifZero: "None dropped" },
};
const MAX_IN_LEGEND = 4;
const DIVERGED = 100; // a loss that would flatten every other curve on a linear scale

function drawFigure(figure, jobs) {
  const { pick, ifZero, marksBest, mayDiverge, ...style } = METRICS[figure.dataset.metric];
  const lines = pick(jobs).filter((line) => line.y.some((value) => value !== null));
  const epochs = Math.max(...jobs.map((job) => job.epoch.at(-1) ?? 0));
  const zero = ifZero && lines.length > 0 && lines.every((line) => line.y.every((y) => !y));
  const [plot, placeholder] = [".plot", ".placeholder"].map((part) => figure.querySelector(part));
  placeholder.textContent = zero ? ifZero : epochs ? "No validation set" : "No epochs yet";
  plot.hidden = zero || lines.length === 0;
  placeholder.hidden = !plot.hidden;
  const entries = (plot.hidden ? [] : lines.slice(0, MAX_IN_LEGEND)).map(({ name, series }) =>
    element("li", { className: `series-${series % 10}` }, name),
  );
  figure.querySelector(".legend").replaceChildren(...entries);
  const lasts = lines.map((line) => `${line.name} ${style.format(line.y.at(-1))}`);
  plot.ariaLabel = `${figure.querySelector("h2").textContent}, latest: ${lasts.join(", ")}`;
  const best = marksBest && jobs[0].best_epoch;
  const log = mayDiverge && lines.some((line) => line.y.some((y) => y > DIVERGED));
  return plot.hidden ? null : drawLines(plot, { ...style, lines, epochs, best, log });
}

class JobCurves extends Feed {
  #jobs = [];

  async load(source) {
    [this.#jobs] = await Promise.all([call("GET", source), loadPlotly()]);
  }

  async draw() {
    if (this.#jobs.length === 0) return;
    for (const figure of this.querySelectorAll("figure")) await drawFigure(figure, this.#jobs);
  }
}

customElements.define("job-curves", JobCurves);
