// A line chart of the recent past, with the present at its right edge.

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

/** Each point has `seconds` and a value for each of `lines`; NaN leaves a gap. */
export function drawChart(node, points, { lines, seconds, least, format }) {
  const values = points.flatMap((point) => lines.map((line) => point[line] || 0));
  const top = roundUp(Math.max(least, ...values));
  const now = points.at(-1)?.seconds;
  const plot = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" });
  plot.append(svg("path", { class: "grid", d: "M0,0H100M0,50H100M0,100H100" }));
  for (const line of lines) {
    const steps = points.map((point, index) => {
      if (Number.isNaN(point[line])) return "";
      const place = `${100 - (100 * (now - point.seconds)) / seconds},${100 - (100 * point[line]) / top}`;
      return Number.isFinite(points[index - 1]?.[line]) ? `L${place}` : `M${place}h0`;
    });
    plot.append(svg("path", { class: line, d: steps.join("") }));
  }
  const axis = (className, ...labels) =>
    element("div", { className }, ...labels.map((label) => element("span", {}, label)));
  node.replaceChildren(
    axis("values", format(top), format(top / 2), "0"),
    plot,
    axis("times", `${seconds} s ago`, "now"),
  );
}
