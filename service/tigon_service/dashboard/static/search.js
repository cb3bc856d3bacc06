// A box that searches the catalogue as the user types.

import { searchItems } from "./api.js";
import { note, redraw } from "./dom.js";
import { itemRow } from "./item-dialog.js";
import { badge, itemLabel } from "./items.js";
import { coalesced } from "./pacing.js";

const TYPING_MILLISECONDS = 150;
const BROWSED = 30;
const SUGGESTED = 5;

/**
 * Return a function that searches again. A box that `browses` always lists items; any other
 * lists them from the first letter until one is picked.
 */
export function startSearch(box, onPick, { browses = false } = {}) {
  const [input, list, status] = box.children;
  const limit = browses ? BROWSED : SUGGESTED;

  function pick(item) {
    onPick(item);
    if (browses) return;
    input.value = "";
    input.focus();
    search();
  }

  function row(item) {
    const drawn = itemRow(item, itemLabel(item), () => pick(item));
    if (item.hidden || item.cold) {
      drawn.firstChild.append(item.hidden ? badge("hidden") : badge("new", "green"));
    }
    return drawn;
  }

  const search = coalesced(async () => {
    const isWanted = browses || input.value.trim();
    try {
      const items = isWanted ? await searchItems(input.value, limit) : [];
      redraw(list, ...items.map(row));
      const remarks = { 0: "No item matches.", [limit]: `The first ${limit} matches.` };
      note(status, (isWanted && remarks[items.length]) || "");
    } catch (error) {
      redraw(list);
      note(status, error.message, { failed: true });
    }
  });

  let typing;
  input.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => search().then(() => (list.scrollTop = 0)), TYPING_MILLISECONDS);
  };
  return search;
}
