// How an item is named and described, whatever columns its catalogue has.

import { element } from "../dom.js";

const TITLE_COLUMN = /^((item|product|display)[ _-]?)?(title|name)$/i;
const LONGEST_DETAIL = 200;

export function spell(value) {
  if (Array.isArray(value)) return value.map(spell).join(", ");
  return typeof value === "object" && value ? JSON.stringify(value) : String(value ?? "");
}

const titleColumn = ({ attributes }) =>
  Object.keys(attributes).find((name) => TITLE_COLUMN.test(name) && spell(attributes[name]).trim());

export function itemName(item) {
  const column = titleColumn(item);
  return column ? spell(item.attributes[column]) : item.item_id;
}

export function itemDetail(item) {
  const title = titleColumn(item);
  return Object.entries(item.attributes)
    .filter(([name, value]) => name !== title && spell(value))
    .map(([name, value]) => (typeof value === "string" ? value : `${name} ${spell(value)}`))
    .join(" · ")
    .slice(0, LONGEST_DETAIL);
}

/** An item's whole name over a second line: by default, its other attributes. */
export function itemLabel(item, ...secondLine) {
  const detail = item.unknown ? "Not in the catalogue" : itemDetail(item);
  return element(
    "span",
    { className: "item" },
    element("bdi", { className: "name" }, itemName(item)),
    element("span", { className: "detail" }, ...(secondLine.length ? secondLine : [detail])),
  );
}

export const badge = (word, tone = "", title = "") =>
  element("span", { className: `badge ${tone}`, title }, word);

export const stateBadge = (item) =>
  item.hidden ? badge("hidden", "red") : item.cold && badge("new", "green");
