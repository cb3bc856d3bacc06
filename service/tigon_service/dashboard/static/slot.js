// One list of a shop: its items with their reasons, its warnings, and its pages.

import { sendEvent } from "./api.js";
import { lookUp } from "./catalogue.js";
import { button, element, redraw, remark } from "./dom.js";
import { itemRow } from "./item-dialog.js";
import { badge, itemLabel, itemName } from "./items.js";
import { coalesced } from "./pacing.js";
import { plainly } from "./wording.js";

const PAGE = 8;
// A reason's words, its tone, and the words where one item is its cause.
const REASONS = {
  bought_before: ["Bought before", "orange"],
  seen_before: ["Seen before", "orange"],
  often_with: ["Goes with these", "blue", "Often with"],
  like: ["Fits their taste", "violet", "Like"],
  trending: ["Trending", "green"],
  popular: ["Popular", ""],
  new: ["New", "green"],
  suggested: ["Suggested", ""],
  boosted: ["Boosted", "solid"],
  pinned: ["Pinned", "solid"],
};

async function reasonOf({ reason }) {
  const [words, tone, beforeCause] = REASONS[reason.kind] ?? [reason.kind];
  if (!beforeCause || !reason.item_id) return [badge(words, tone)];
  return [badge(beforeCause, tone), element("bdi", {}, itemName(await lookUp(reason.item_id)))];
}

export class Slot {
  refresh = coalesced(() => this.#refresh());
  #body = element("div", { className: "slot" });
  #offset = 0;
  #options;

  /**
   * `ask(fields)` resolves to an answer, or is null if there is nothing to ask. `empty()` says
   * why there are no items. `onPick(item, record)` may call `record(userId)` to store the click.
   */
  constructor(section, options) {
    this.#options = options;
    section.append(this.#body);
  }

  showFirstPage() {
    return this.#turnTo(0);
  }

  #turnTo(offset) {
    this.#offset = offset;
    return this.refresh();
  }

  async #refresh() {
    const offset = this.#offset;
    try {
      const answer = await this.#options.ask({ k: PAGE, offset, explain: true });
      const { items = [], warnings = [] } = answer ?? {};
      const rows = await Promise.all(items.map((item) => this.#row(item, answer)));
      const list = element("ol", { className: "ranked" }, ...rows);
      list.style.counterReset = `rank ${offset}`;
      redraw(
        this.#body,
        ...warnings.map((warning) => remark(plainly(warning), "warning")),
        rows.length ? list : remark(offset ? "There are no more." : this.#options.empty()),
        this.#pager(offset, rows.length === PAGE),
      );
    } catch (error) {
      redraw(this.#body, remark(error.message, "failed"));
    }
  }

  async #row(item, answer) {
    let timestamp;
    const record = (userId) =>
      sendEvent({
        user_id: userId,
        item_id: item.item_id,
        timestamp: (timestamp ??= Date.now()), // the same in a retry, which then counts once
        recommendation_id: answer.recommendation_id,
      });
    const label = itemLabel(item, ...(await reasonOf(item)));
    return itemRow(item, label, () => this.#options.onPick(item, record));
  }

  #pager(offset, isFull) {
    if (!offset && !isFull) return null;
    const turn = (name, to, isOpen) => {
      const onclick = () => isOpen && this.#turnTo(to);
      return button({ name, onclick, className: "repeatable", ariaDisabled: !isOpen }, name);
    };
    return element(
      "div",
      { className: "pager" },
      turn("Previous", offset - PAGE, offset > 0),
      `Page ${offset / PAGE + 1}`,
      turn("Next", offset + PAGE, isFull),
    );
  }
}
