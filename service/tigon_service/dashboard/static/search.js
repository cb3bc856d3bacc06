// The catalogue's search box.

import { searchItems } from "./api.js";
import { byId, coalesced, element, note } from "./dom.js";
import { badge, itemLabel } from "./items.js";

const LIMIT = 30;
const TYPING_MILLISECONDS = 150;

/** Return a function that searches again. */
export function startSearch(onPick) {
  function row(item) {
    const flag = item.hidden ? badge("hidden") : item.cold && badge("new");
    const options = { className: "pick", type: "button", onclick: () => onPick(item) };
    return element("li", {}, element("button", options, itemLabel(item), flag));
  }

  const search = coalesced(async () => {
    try {
      const items = await searchItems(byId("search").value, LIMIT);
      byId("found").replaceChildren(...items.map(row));
      byId("found").scrollTop = 0;
      const remarks = { 0: "No item matches.", [LIMIT]: `The first ${LIMIT} matches.` };
      note(byId("search-note"), remarks[items.length] ?? "");
    } catch (error) {
      note(byId("search-note"), error.message, { failed: true });
    }
  });

  let typing;
  byId("search").oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(search, TYPING_MILLISECONDS);
  };
  return search;
}
