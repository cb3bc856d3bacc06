// One user's lists, as a shop would show them: a click is an event, and the next lists know of it.

import { eraseUser, fitsInPath, recommend } from "./api.js";
import { confirmed } from "./dialogs.js";
import { byId, note } from "./dom.js";
import { itemName } from "./items.js";
import { unlessBusy } from "./pacing.js";
import { linked, recall, remember } from "./session.js";
import { Slot } from "./slot.js";

const newVisitor = () => `visitor-${crypto.getRandomValues(new Uint32Array(1))[0].toString(36)}`;

export class UserLists {
  id = null; // until a user is named, the lists are a new visitor's
  #slots;

  constructor(rules) {
    const ask = (fields) =>
      recommend({ ...(this.id ? { user_id: this.id } : { history: [] }), ...rules.fields(), ...fields });
    const onPick = (item, record) => this.#attempt(() => this.#click(item, record));
    this.#slots = [
      new Slot(byId("for-you"), { ask, onPick, empty: () => "No item fits the rules." }),
      new Slot(byId("buy-again"), {
        ask: (fields) => this.id && ask({ ...fields, only_seen: true }),
        onPick,
        empty: () => `Nothing yet${rules.filters() ? " that fits the rules" : ""}. Click a recommended item.`,
      }),
    ];
    byId("user-form").onsubmit = (event) => {
      event.preventDefault();
      this.#become(byId("user-id").value);
      this.showFirstPages();
    };
    byId("erase-user").onclick = () => this.#attempt(() => this.#erase());
    this.#become(linked("user")[0] ?? recall("user"));
  }

  refresh() {
    return Promise.all(this.#slots.map((slot) => slot.refresh()));
  }

  showFirstPages() {
    return Promise.all(this.#slots.map((slot) => slot.showFirstPage()));
  }

  #become(id) {
    this.id = id || null;
    remember("user", this.id);
    byId("user-id").value = id ?? "";
    byId("user-name").textContent = this.id ?? "A new visitor";
    byId("erase-user").hidden = !this.id || !fitsInPath(this.id);
    note(byId("user-note"), "Click an item, and the lists follow.");
  }

  #attempt(step) {
    return unlessBusy(byId("user"), async () => {
      try {
        await step();
        await this.showFirstPages();
      } catch (error) {
        const text = error.isUncertain ? "No answer came. It is safe to do that again." : error.message;
        note(byId("user-note"), text, { failed: true });
      }
    });
  }

  async #click(item, record) {
    if (!this.id) this.#become(newVisitor());
    await record(this.id);
    note(byId("user-note"), `Stored a click on ${itemName(item)}.`);
  }

  async #erase() {
    const { id } = this;
    const text = "Every stored event of this user is removed. This can't be undone.";
    if (!(await confirmed({ title: `Erase ${id}?`, text, action: "Erase" }))) return;
    await eraseUser(id);
    note(byId("user-note"), "Erased: this user has no events now.");
  }
}
