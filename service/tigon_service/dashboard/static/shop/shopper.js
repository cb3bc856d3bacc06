// Who is shopping: a new visitor or a user. It stores what they do, logs them in and erases them.

import { eraseUser, fitsInPath, mergeUser, sendEvents } from "../api.js";
import { confirmed } from "../dialogs.js";
import { byId, note } from "../dom.js";
import { eventOf, randomName } from "../events.js";
import { counted } from "../figures.js";
import { reporting, unlessBusy } from "../pacing.js";
import { linked, recall, remember } from "../session.js";
import { putInAddress } from "../views.js";

export class Shopper {
  id = null; // a visitor gets one with their first event
  #unanswered = new Map(); // events by what they say, so that a retry sends the very same
  #listeners;

  constructor(listeners) {
    this.#listeners = listeners;
    const attempt = (step) => unlessBusy(byId("user"), () => reporting(byId("user-note"), step));
    byId("user-form").onsubmit = (event) => {
      event.preventDefault();
      attempt(() => this.#enter(byId("user-id").value.trim()));
    };
    byId("new-visitor").onclick = () => attempt(() => this.#switchTo(null));
    byId("erase-user").onclick = () => attempt(() => this.#erase());
    this.#become(linked("user")[0]?.trim() || recall("user"));
    note(byId("user-note"), "Click an item, and the lists follow.");
  }

  /** Store an event for each item; purchases make one order. `onStored` runs before lists follow. */
  async record(type, items, listId, onStored) {
    if (!this.id) {
      remember("visitor", randomName("visitor"));
      this.#become(recall("visitor"));
    }
    const key = JSON.stringify([this.id, type, items.map((item) => item.item_id)]);
    if (!this.#unanswered.has(key)) {
      const [now, orderId] = [Date.now(), randomName("dashboard")];
      const event = (item) => ({
        ...eventOf(type, item, now, orderId),
        user_id: this.id,
        event_id: randomName("dashboard"),
      });
      this.#unanswered.set(key, items.map(event));
    }
    await sendEvents(this.#unanswered.get(key), listId);
    this.#unanswered.delete(key);
    onStored?.();
    this.#listeners.onEvents();
  }

  get #isVisitor() {
    return this.id !== null && this.id === recall("visitor");
  }

  #become(id) {
    remember("user", (this.id = id));
    const name = this.#isVisitor ? null : id;
    byId("user-id").value = name ?? "";
    byId("user-name").textContent = name ?? (id ? "A visitor" : "A new visitor");
    byId("user-submit").textContent = this.#isVisitor ? "Log in" : "Show lists";
    byId("new-visitor").hidden = !id;
    byId("erase-user").hidden = !id || !fitsInPath(id);
  }

  #switchTo(id) {
    this.#become(id);
    putInAddress("user", id);
    this.#listeners.onSwitch();
  }

  async #enter(id) {
    if (!id) throw new Error("Enter a user's ID, of more than spaces.");
    if (!this.#isVisitor) return this.#switchTo(id);
    if (!fitsInPath(id)) throw new Error("A browser can't log in with that ID. Choose New visitor first.");
    const { moved } = await mergeUser(id, this.id);
    this.#switchTo(id);
    return `Logged in as ${id}, with the visitor's ${counted(moved, "event")}.`;
  }

  async #erase() {
    const { id } = this;
    const text = "Every stored event of this user is removed. This can't be undone.";
    const title = `Erase ${this.#isVisitor ? "this visitor" : id}?`;
    if (!(await confirmed({ title, text, action: "Erase" }))) return;
    await eraseUser(id);
    this.#switchTo(this.#isVisitor ? null : id);
    return "Erased: this user has no events now.";
  }
}
