// A cart. Putting an item in, taking it out and buying are the shopper's events.

import { button, byId, redraw } from "../dom.js";
import { priceOf } from "../events.js";
import { amount, counted } from "../figures.js";
import { lookUp } from "../items/catalogue.js";
import { itemRow } from "../items/dialog.js";
import { itemLabel, itemName, stateBadge } from "../items/labels.js";
import { startSearch } from "../items/search.js";
import { coalesced, reporting, unlessBusy } from "../pacing.js";
import { recall, remember } from "../session.js";

export class Cart {
  #items = recall("cart") ?? []; // as they were when they went in
  #search = startSearch(byId("cart-search"), (item) => this.put(item).then(this.#onEdit));
  #draw = coalesced(async () => this.#show(await this.#current()));
  #shopper;
  #onEdit;

  /** `onEdit` hears of each change but those that come from a list. */
  constructor(shopper, onEdit) {
    this.#shopper = shopper;
    this.#onEdit = onEdit;
    byId("empty-cart").onclick = () => this.#takeOut(this.#items);
    byId("buy").onclick = () => unlessBusy(byId("cart"), () => this.#buy());
  }

  get ids() {
    return this.#items.map((item) => item.item_id);
  }

  refresh() {
    return Promise.all([this.#draw(), this.#search()]);
  }

  put({ item_id: id, attributes }, listId) {
    const item = { item_id: id, attributes };
    return this.#change("cart", [item], `${itemName(item)} is in the cart.`, listId);
  }

  #takeOut(items) {
    return this.#change("remove_from_cart", items, "").then(this.#onEdit);
  }

  async #buy() {
    const items = await this.#current();
    await this.#change("purchase", items, `Stored an order of ${counted(items.length, "item")}.`);
    this.#onEdit();
  }

  /** The cart changes once the events are stored, and before the lists follow them. */
  #change(type, items, said, listId) {
    return reporting(byId("cart-note"), async () => {
      await this.#shopper.record(type, items, listId, () => {
        const others = this.#items.filter((each) => !items.some((item) => item.item_id === each.item_id));
        remember("cart", (this.#items = type === "cart" ? [...others, ...items] : others));
      });
      this.#draw();
      return said;
    });
  }

  /** Resolve to the items as the catalogue has them now, as far as it can say. */
  #current() {
    const update = (item) => (found) => (found.unknown ? { ...item, unknown: true } : found);
    return Promise.all(this.#items.map((item) => lookUp(item.item_id).then(update(item), () => item)));
  }

  #show(items) {
    const row = (item) => {
      const remove = {
        className: "quiet remove",
        ariaLabel: `Take out ${itemName(item)}`,
        onclick: () => this.#takeOut([item]),
      };
      return itemRow(item, [itemLabel(item), stateBadge(item)], {
        list: "cart",
        actions: [button(remove, "×")],
      });
    };
    redraw(byId("cart-items"), ...items.map(row));
    const total = items.reduce((sum, item) => sum + priceOf(item), 0);
    byId("cart-total").textContent =
      counted(items.length, "item") + (Number.isNaN(total) ? "" : ` · ${amount(total)}`);
    byId("checkout").hidden = byId("empty-cart").hidden = !items.length;
  }
}
