// What the lists earned: in all, by placement and by model version.

import { element, remark } from "../dom.js";
import { amount, figure, perHundred, table, whole } from "../figures.js";
import { badge } from "../items/labels.js";

const PLACEMENTS = new Map([
  ["none", "No placement given"],
  ["other", "All others"],
]);
const REPORTED = "reported"; // in place of a version
const TOTALS = {
  lists: "Lists shown",
  clicks: "Clicks",
  carts: "Carts",
  orders: "Orders",
  returns: "Returns",
  value: "Value",
};
const HEADINGS = [...Object.values(TOTALS), "Clicks per 100 lists", "Value per 100 lists"];

export const placementName = (name) => PLACEMENTS.get(name) ?? name;
export const isNamedBySite = (name) => Boolean(name) && !PLACEMENTS.has(name);
export const formatOf = (measure) => (measure === "value" ? amount : whole);

const sum = (rows, measure) => rows.reduce((total, row) => total + row[measure], 0);
const total = (rows, measure) => formatOf(measure)(sum(rows, measure));

const cells = (rows) => [
  ...Object.keys(TOTALS).map((measure) => total(rows, measure)),
  ...["clicks", "value"].map((measure) => perHundred(sum(rows, measure) / sum(rows, "lists"))),
];

export const overallTotals = ({ placements }) =>
  Object.entries(TOTALS).map(([measure, name]) => figure(name, total(placements, measure)));

export function totalsByPlacement({ placements }) {
  if (!placements.length) return remark("No list was shown in this period.");
  const row = (totals) => [element("bdi", {}, placementName(totals.placement)), ...cells([totals])];
  return table(["Placement", ...HEADINGS], placements.map(row));
}

/** The current version comes first, even before it has shown a list. */
export function totalsByVersion({ results, current_version: current }) {
  const byVersion = Map.groupBy(results, (row) => row.model_version);
  const versions = new Set([current, ...[...byVersion.keys()].sort().reverse()].filter(Boolean));
  const name = (version) => [
    version === REPORTED ? "Your site's own lists" : `${version} `,
    version === current && badge("current", "green"),
  ];
  return table(
    ["Version", ...HEADINGS],
    [...versions].map((it) => [name(it), ...cells(byVersion.get(it) ?? [])]),
  );
}
