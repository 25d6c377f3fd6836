// A line chart by epoch, drawn by Plotly. No text of a user's is given to Plotly, which would read
// tags in it, and styles its own labels in a way that the content security policy forbids.

import { Refusal } from "./api.js";
import { element } from "./dom.js";
import { colour } from "./theme.js";

let loading;

/** The library is large, so only pages with charts load it, and after they have been painted. */
export function loadPlotly() {
  loading ??= new Promise((resolve, reject) => {
    const script = element("script", { src: new URL("plotly.js", import.meta.url) });
    script.onload = resolve;
    script.onerror = () => {
      loading = undefined;
      reject(new Refusal(0, ""));
    };
    document.head.append(script);
  });
  return loading;
}

const CONFIG = { displayModeBar: false, showTips: false, doubleClick: "autosize" };
const FEW_POINTS = 2; // a line needs two

function trace({ x, y, series }) {
  const line = { color: colour(`series-${series % 10}`), width: x.length > 300 ? 1.2 : 1.8 };
  const mode = x.length < FEW_POINTS ? "markers" : "lines";
  return { x, y, mode, line, marker: line, hoverinfo: "none" };
}

function layout(plot, { lines, ticks, epochs, best, log, floor }) {
  const [grid, muted] = [colour("grid"), colour("muted")];
  const axis = { gridcolor: grid, zeroline: false, automargin: false, ticklabelstandoff: 4 };
  const mark = { type: "line", x0: best, x1: best, yref: "paper", y0: 0, y1: 1, layer: "below" };
  const clipmin = lines.some(({ y }) => y.some((v) => v !== null && v > floor)) ? floor : undefined;
  return {
    width: plot.clientWidth,
    height: plot.clientHeight,
    margin: { l: 46, r: 16, t: 8, b: 28 },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: getComputedStyle(plot).fontFamily, size: 11, color: muted },
    showlegend: false,
    hovermode: "x",
    hoverdistance: -1,
    uirevision: "kept", // a zoom outlasts new epochs
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    shapes: best ? [{ ...mark, line: { color: muted, width: 1, dash: "2px,3px" } }] : [],
    xaxis: {
      ...axis,
      ...{ showgrid: false, showline: true, linecolor: grid, tickformat: ",d", nticks: 6 },
      ...{ showspikes: true, spikemode: "across", spikethickness: -1, spikecolor: muted },
      ...{ spikedash: "solid", dtick: epochs < 7 ? 1 : undefined },
    },
    yaxis: {
      ...axis,
      ...{ tickformat: ticks, nticks: 6, rangemode: "tozero", type: log ? "log" : "linear" },
      autorangeoptions: { clipmin },
    },
  };
}

function showValues(plot, { points, event }) {
  const tip = plot.parentNode.querySelector(".tip");
  const { lines, format } = plot.shown;
  const epoch = points[0].x;
  const rows = points
    .filter((point) => point.x === epoch)
    .sort((one, other) => other.y - one.y)
    .map(({ curveNumber, y }) => {
      const { name, series } = lines[curveNumber];
      const className = `swatch series-${series % 10}`;
      return element("p", { className }, element("span", {}, name), element("b", {}, format(y)));
    });
  tip.replaceChildren(element("p", { className: "muted" }, `Epoch ${epoch}`), ...rows);
  const box = plot.getBoundingClientRect();
  tip.classList.toggle("left", event.clientX > box.left + box.width / 2);
  tip.hidden = false;
}

/**
 * Options: `lines` of {name, series, x, y}, `format`, `ticks`, `epochs`, `best` and `log`; and a
 * `floor`, below which values would only flatten those above it.
 */
export async function drawLines(plot, options) {
  const first = !plot.shown;
  plot.shown = options;
  await Plotly.react(plot, options.lines.map(trace), layout(plot, options), CONFIG);
  if (!first) return;
  const tip = plot.parentNode.appendChild(element("div", { className: "tip", hidden: true }));
  plot.on("plotly_hover", (hover) => showValues(plot, hover));
  plot.on("plotly_unhover", () => (tip.hidden = true));
  new ResizeObserver(() => {
    const { width, height } = plot.layout;
    const changed = plot.clientWidth !== width || plot.clientHeight !== height;
    if (changed && plot.clientWidth) drawLines(plot, plot.shown);
  }).observe(plot);
}
