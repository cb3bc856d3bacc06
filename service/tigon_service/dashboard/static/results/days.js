// One measure of the results, day by day.

import { drawBars } from "../chart.js";
import { day } from "../dates.js";
import { formatOf } from "./totals.js";

export function drawDays(node, days, { value: measure, text: name }) {
  const format = formatOf(measure);
  const bars = days.map((totals) => ({ label: day(totals.date), value: totals[measure] }));
  const highest = bars.reduce((best, bar) => (bar.value > best.value ? bar : best));
  node.ariaLabel = `${name} by day. The most was ${format(highest.value)}, on ${highest.label}.`;
  drawBars(node, bars, format);
}
