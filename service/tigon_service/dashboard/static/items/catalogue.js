// The items that the page has looked up, and word of a change to any of them.

import { getItem } from "../api.js";
import { pause, SPREAD_MILLISECONDS } from "../pacing.js";
import { itemName } from "./labels.js";

const items = new Map(); // by ID; promises, which the panels share
const listeners = [];

export const onCatalogueChange = (listener) => listeners.push(listener);
export const forgetItems = () => items.clear();

/** An ID that the catalogue lacks gives an item with `unknown` set. */
export function lookUp(id) {
  if (!items.has(id)) {
    const found = getItem(id).then((item) => item ?? { item_id: id, attributes: {}, unknown: true });
    found.catch(() => items.delete(id));
    items.set(id, found);
  }
  return items.get(id);
}

/** Resolve to an item's name, or to its ID if the service can't say. */
export const nameOf = (id) => lookUp(id).then(itemName, () => id);

export function catalogueChanged() {
  function tell() {
    forgetItems();
    return Promise.all(listeners.map((listener) => listener()));
  }
  pause(SPREAD_MILLISECONDS).then(tell); // the first answers may come from a worker that lacks it
  return tell();
}
