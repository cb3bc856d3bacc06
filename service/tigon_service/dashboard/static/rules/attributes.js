// The attributes and values to suggest, from a sample of the catalogue.

import { searchItems } from "../api.js";

const SAMPLED_ITEMS = 200;

const stepsOf = ([, value]) =>
  [value].flat().flatMap((each) => (typeof each === "string" ? each.split(" > ") : each));

/** Resolve to a map of values by attribute. Suggestions are optional, so a failure gives none. */
export async function sampleAttributes() {
  const items = await searchItems("", SAMPLED_ITEMS).catch(() => []);
  const byName = Map.groupBy(
    items.flatMap((item) => Object.entries(item.attributes)),
    ([name]) => name,
  );
  const plainValues = (entries) =>
    [...new Set(entries.flatMap(stepsOf))].filter((each) => typeof each !== "object");
  return new Map([...byName].map(([name, entries]) => [name, plainValues(entries)]));
}
