// How figures are written, and tables of them.

import { element } from "./dom.js";

export const orDash = (format) => (value) => (Number.isFinite(value) ? format(value) : "–");

const fixed = (digits, options) =>
  orDash((value) =>
    value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits, ...options }),
  );

export const whole = fixed(0);
export const amount = fixed(2);
export const percent = orDash((share) => `${+(share * 100).toFixed(1)}%`);
export const perHundred = orDash((rate) => amount(rate * 100));
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** At least three digits, so that a bound near zero never reads as zero. */
export function precise(value, minimumFractionDigits, options) {
  const needed = value ? 2 - Math.floor(Math.log10(Math.abs(value))) : 0;
  const maximumFractionDigits = Math.min(20, Math.max(needed, minimumFractionDigits));
  return value.toLocaleString("en", { minimumFractionDigits, maximumFractionDigits, ...options });
}

export const figure = (name, value) =>
  element("div", {}, element("dt", {}, name), element("dd", {}, value));

/** A row's first cell names it. On a phone, each of the others shows its column's heading. */
export function table(headings, rows) {
  function cell(content, column) {
    const node = element(column ? "td" : "th", column ? {} : { scope: "row" }, ...[content].flat());
    node.dataset.heading = headings[column];
    return node;
  }
  const head = element("tr", {}, ...headings.map((text) => element("th", { scope: "col" }, text)));
  const body = rows.map((row) => element("tr", {}, ...row.map(cell)));
  return element("table", {}, element("thead", {}, head), element("tbody", {}, ...body));
}
