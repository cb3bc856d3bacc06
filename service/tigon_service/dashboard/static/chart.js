// Charts: lines of the recent past, and bars.

import { element } from "./dom.js";

function svg(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * [1, 2, 3, 4, 6, 8, 10].find((step) => step * unit >= value);
}

function emptyPlot() {
  const plot = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" });
  plot.append(svg("path", { class: "grid", d: "M0,0H100M0,50H100M0,100H100" }));
  return plot;
}

const axis = (className, ...labels) =>
  element("div", { className }, ...labels.map((label) => element("span", {}, label)));

/** Each bar has a `label`, and a `value` that may be below zero. */
export function drawBars(node, bars, format) {
  const values = bars.map((bar) => bar.value);
  const top = 2 * Math.ceil(roundUp(Math.max(2, ...values.map(Math.abs))) / 2);
  const bottom = values.some((value) => value < 0) ? -top : 0;
  const [plot, width, scale] = [emptyPlot(), 100 / bars.length, 100 / (top - bottom)];
  for (const [index, { label, value }] of bars.entries()) {
    const y = (top - Math.max(value, 0)) * scale;
    const bar = svg("rect", {
      x: (index + 0.15) * width,
      y,
      width: 0.7 * width,
      height: Math.abs(value) * scale,
    });
    bar.appendChild(svg("title", {})).append(`${label}: ${format(value)}`);
    plot.append(bar);
  }
  const ticks = [top, (top + bottom) / 2, bottom].map((value) =>
    value.toLocaleString("en", { notation: "compact" }),
  );
  node.replaceChildren(
    axis("values", ...ticks),
    plot,
    axis("times", ...new Set([bars[0].label, bars.at(-1).label])),
  );
}

/** Each point has `seconds` and a value for each of `lines`; NaN leaves a gap. */
export function drawLines(node, points, { lines, seconds, least, format }) {
  const values = points.flatMap((point) => lines.map((line) => point[line] || 0));
  const top = roundUp(Math.max(least, ...values));
  const now = points.at(-1)?.seconds;
  const plot = emptyPlot();
  for (const line of lines) {
    const steps = points.map((point, index) => {
      if (Number.isNaN(point[line])) return "";
      const place = `${100 - (100 * (now - point.seconds)) / seconds},${100 - (100 * point[line]) / top}`;
      return Number.isFinite(points[index - 1]?.[line]) ? `L${place}` : `M${place}h0`;
    });
    plot.append(svg("path", { class: line, d: steps.join("") }));
  }
  node.replaceChildren(
    axis("values", format(top), format(top / 2), "0"),
    plot,
    axis("times", `${seconds} s ago`, "now"),
  );
}
