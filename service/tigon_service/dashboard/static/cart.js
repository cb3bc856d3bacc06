// A cart, and what is bought together with it.

import { together } from "./api.js";
import { button, byId, element, note, redraw } from "./dom.js";
import { itemLabel, itemName } from "./items.js";
import { unlessBusy } from "./pacing.js";
import { startSearch } from "./search.js";
import { recall, remember } from "./session.js";
import { Slot } from "./slot.js";

export class Cart {
  #items = recall("cart") ?? [];
  #search = startSearch(byId("cart-search"), (item) => this.#put(item));
  #slot;

  constructor(rules, user) {
    const ids = () => this.#items.map((item) => item.item_id);
    this.#slot = new Slot(byId("together"), {
      ask: (fields) => (ids().length ? together({ item_ids: ids(), ...rules.fields(), ...fields }) : null),
      empty: () => (ids().length ? "No item fits the rules." : "Put an item in the cart to see these."),
      onPick: (item, record) => unlessBusy(byId("cart"), () => this.#click(item, record(user.id))),
    });
    byId("empty-cart").onclick = () => this.#replace([]);
    this.#draw();
  }

  refresh() {
    return Promise.all([this.#slot.refresh(), this.#search()]);
  }

  showFirstPage() {
    return this.#slot.showFirstPage();
  }

  async #click(item, recording) {
    try {
      await recording;
      await this.#put(item);
    } catch (error) {
      const text = error.isUncertain ? "No answer came. It is safe to do that again." : error.message;
      note(byId("cart-note"), text, { failed: true });
    }
  }

  #put({ item_id: id, attributes }) {
    return this.#replace([...this.#without(id), { item_id: id, attributes }]);
  }

  #without(id) {
    return this.#items.filter((item) => item.item_id !== id);
  }

  #replace(items) {
    remember("cart", (this.#items = items));
    note(byId("cart-note"), "");
    this.#draw();
    return this.showFirstPage();
  }

  #draw() {
    const row = (item) => {
      const onclick = () => this.#replace(this.#without(item.item_id));
      const remove = { className: "quiet remove", ariaLabel: `Take out ${itemName(item)}`, onclick };
      return element("li", {}, itemLabel(item), button(remove, "×"));
    };
    redraw(byId("cart-items"), ...this.#items.map(row));
  }
}
