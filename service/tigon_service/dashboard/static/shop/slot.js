// One list of a shop: its items with their reasons, its warnings, and its pages.
// The service doesn't remember the dashboard's lists, so all pages come from one answer.

import { button, element, redraw, remark } from "../dom.js";
import { lookUp } from "../items/catalogue.js";
import { itemRow } from "../items/dialog.js";
import { itemLabel, itemName, stateBadge } from "../items/labels.js";
import { reasonBadge, warningNotes } from "../items/reasons.js";
import { coalesced } from "../pacing.js";

const [PAGE, PAGES] = [8, 10];
const ACTIONS = { cart: "Put in the cart", dislike: "Not interested" };
const HELD_OUT = "An experiment's holdout gives this user no list.";

export class Slot {
  /** Ask again. A list that is past its first page stays, so that its pages fit together. */
  follow = coalesced(() => this.#load());
  #draw = coalesced(() => this.#show());
  #body = element("div", { className: "slot" });
  #answer = null;
  #error = null;
  #offset = 0;
  #isBehind = false;
  #mustRestart = false;
  #options;

  /**
   * `ask(fields)` resolves to an answer, or is null if there is nothing to ask. `empty()` says
   * why there are no items. `onPick` and each of `actions` take an item and its list's ID.
   */
  constructor(section, options) {
    this.#options = options;
    section.append(this.#body);
  }

  restart() {
    this.#mustRestart = true;
    return this.follow();
  }

  async #load() {
    const restarts = this.#mustRestart;
    this.#mustRestart = false;
    this.#body.ariaBusy = true;
    try {
      const answer = await this.#options.ask({ k: PAGE * PAGES, explain: true });
      if (this.#offset && !restarts) this.#isBehind = true;
      else this.#begin(answer);
      this.#error = null;
    } catch (error) {
      if (restarts || !error.isUncertain) this.#begin(null);
      this.#error = error;
    }
    await this.#draw();
    this.#body.ariaBusy = false;
  }

  #begin(answer) {
    [this.#answer, this.#offset, this.#isBehind] = [answer, 0, false];
  }

  async #show() {
    const { items = [], warnings = [], holdout, recommendation_id: listId } = this.#answer ?? {};
    const offset = this.#offset;
    const rows = await Promise.all(items.slice(offset, offset + PAGE).map((item) => this.#row(item, listId)));
    const list = element("ol", { className: "ranked" }, ...rows);
    list.style.counterReset = `rank ${offset}`;
    redraw(
      this.#body,
      this.#error && remark(this.#error.message, "failed"),
      ...(await warningNotes(warnings)),
      rows.length ? list : !this.#error && remark(holdout ? HELD_OUT : this.#options.empty()),
      items.length > PAGE && this.#pager(offset, items.length),
      this.#isBehind && this.#restarter(),
    );
  }

  async #row(item, listId) {
    const action = ([kind, act]) =>
      button({
        className: `quiet icon ${kind}`,
        name: `${kind} ${item.item_id}`,
        title: ACTIONS[kind],
        ariaLabel: `${ACTIONS[kind]}: ${itemName(item)}`,
        onclick: () => act(item, listId),
      });
    const now = this.#isBehind ? await lookUp(item.item_id).catch(() => item) : item;
    const label = itemLabel(item, ...(await reasonBadge(item)), now.hidden && stateBadge(now));
    const onPick = () => this.#options.onPick(item, listId);
    return itemRow(item, [label], { onPick, actions: Object.entries(this.#options.actions).map(action) });
  }

  #pager(offset, count) {
    const turn = (name, to) => {
      const isOpen = to >= 0 && to < count;
      const onclick = () => isOpen && ((this.#offset = to), this.#draw());
      return button({ name, onclick, className: "repeatable", ariaDisabled: !isOpen }, name);
    };
    const place = `Page ${offset / PAGE + 1} of ${Math.ceil(count / PAGE)}`;
    return element(
      "div",
      { className: "pager" },
      turn("Previous", offset - PAGE),
      place,
      turn("Next", offset + PAGE),
    );
  }

  #restarter() {
    const again = button({ name: "restart", onclick: () => this.restart() }, "Start again");
    return element("div", { className: "pager" }, "These pages continue the list as it began.", again);
  }
}
