// The list that a placement's draft gives a user on a date. Nothing is stored or counted.

import { previewPlacement } from "../api.js";
import { isoDay } from "../dates.js";
import { button, byId, element, redraw, remark } from "../dom.js";
import { itemRow } from "../items/dialog.js";
import { itemLabel, itemName } from "../items/labels.js";
import { reasonBadge, warningNotes } from "../items/reasons.js";
import { startSearch } from "../items/search.js";
import { coalesced } from "../pacing.js";

// By the kind of page: what its request says about an item.
const ABOUT = { user: null, similar: (id) => ({ item_id: id }), together: (id) => ({ item_ids: [id] }) };

export class Preview {
  #refresh = coalesced(async () => this.#draft && redraw(byId("preview-list"), ...(await this.#parts())));
  #draft = null;
  #item = null;

  constructor() {
    byId("preview-date").value = isoDay(Date.now());
    startSearch(byId("preview-search"), (item) => this.#choose(item));
    byId("preview-user").oninput = byId("preview-date").oninput = this.#refresh;
    byId("preview-kind").onchange = () => this.#choose(this.#item);
  }

  show(name, content) {
    this.#draft = { name, content };
    return this.#refresh();
  }

  #choose(item) {
    this.#item = item;
    const isAboutItem = Boolean(ABOUT[byId("preview-kind").value]);
    const remove = item && {
      className: "quiet remove",
      ariaLabel: `Take out ${itemName(item)}`,
      onclick: () => this.#choose(null),
    };
    byId("preview-search").hidden = !isAboutItem || Boolean(item);
    redraw(
      byId("preview-item"),
      isAboutItem && item && element("li", {}, itemLabel(item), button(remove, "×")),
    );
    this.#refresh();
  }

  async #parts() {
    const [{ name, content }, about] = [this.#draft, ABOUT[byId("preview-kind").value]];
    if (about && !this.#item) return [remark("Find the item that the page is about.")];
    const date = byId("preview-date").value;
    const request = {
      user_id: byId("preview-user").value.trim() || undefined,
      now: date && date !== isoDay(Date.now()) ? `${date}T12:00:00Z` : undefined,
      ...about?.(this.#item.item_id),
    };
    try {
      const { items, warnings, live_campaigns: live } = await previewPlacement(name, content, request);
      const row = async (item) => itemRow(item, [itemLabel(item, ...(await reasonBadge(item)))]);
      return [
        remark(live.length ? `Campaigns on that day: ${live.join(", ")}.` : "No campaign is on that day."),
        ...(await warningNotes(warnings)),
        items.length
          ? element("ol", { className: "ranked" }, ...(await Promise.all(items.map(row))))
          : remark("No item fits the rules."),
      ];
    } catch (error) {
      return [remark(error.message, "failed")];
    }
  }
}
