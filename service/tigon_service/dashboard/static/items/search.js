// A box that searches the catalogue as the user types.

import { searchItems } from "../api.js";
import { note, redraw } from "../dom.js";
import { itemRow } from "./dialog.js";
import { itemLabel, stateBadge } from "./labels.js";
import { coalesced } from "../pacing.js";

const TYPING_MILLISECONDS = 150;
const BROWSED = 30;
const SUGGESTED = 5;

/**
 * Return a function that searches again. A box that `browses` always lists items; any other
 * lists them from the first letter until one is picked. Enter picks the first match.
 */
export function startSearch(box, onPick, { browses = false, hidden = false } = {}) {
  const [input, list, status] = box.children;
  const limit = browses ? BROWSED : SUGGESTED;
  let found = [];

  function pick(item) {
    onPick(item);
    if (browses) return;
    input.value = "";
    input.focus();
    search();
  }

  const row = (item) => itemRow(item, [itemLabel(item), stateBadge(item)], { onPick: () => pick(item) });

  const search = coalesced(async () => {
    const text = input.value.trim();
    try {
      found = browses || text ? await searchItems(text, limit, hidden) : [];
      const none = text ? "No item matches." : hidden && "No item is hidden.";
      note(status, { 0: none, [limit]: `The first ${limit} matches.` }[found.length] || "");
    } catch (error) {
      found = [];
      note(status, error.message, { failed: true });
    }
    redraw(list, ...found.map(row));
  });

  let typing;
  input.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => search().then(() => (list.scrollTop = 0)), TYPING_MILLISECONDS);
  };
  input.onkeydown = async (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    if (event.repeat) return;
    const text = input.value;
    await search();
    if (text.trim() && text === input.value && found.length) pick(found[0]);
  };
  return search;
}
