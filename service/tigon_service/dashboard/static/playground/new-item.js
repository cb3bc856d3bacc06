// The form that registers an item, and reports where it arrives.

import { fitsInPath, getItem, registerItem } from "../api.js";
import { catalogueChanged } from "../items/catalogue.js";
import { onRecovery } from "../connection.js";
import { byId, element, note, redraw } from "../dom.js";
import { spell } from "../items/labels.js";
import { unlessBusy } from "../pacing.js";
import { recall, remember } from "../session.js";

const form = byId("item-form");
const inputs = () => [...byId("item-fields").querySelectorAll("input, textarea")];

function parseVector(text) {
  const numbers = text.split(/[\s,[\]]+/).filter(Boolean).map(Number);
  if (!numbers.every(Number.isFinite)) throw new Error("Vector: give numbers, with commas between.");
  return numbers;
}

export class NewItemForm {
  #draft = new Map(recall("draft")); // by field; it keeps those that the model has no use for
  #added = null; // the item that the note is about
  #model;
  #lists;

  constructor(lists) {
    this.#lists = lists;
    lists.onDrawn = () => this.#report();
    byId("new-item").open = [...this.#draft.values()].some(Boolean);
    byId("copy-top").onclick = () => this.#copyTopResult();
    // An attribute's name can mask a property of the form, but not one of its container.
    byId("new-item").oninput = () => this.#keepDraft();
    byId("new-item").onsubmit = (event) => {
      event.preventDefault();
      this.#attempt(() => this.#add());
    };
    onRecovery(() => recall("unanswered") && this.#attempt(() => this.#settle()));
  }

  useModel(model) {
    this.#model = model;
    const field = (label, tag, { name, ...properties }) => {
      const value = this.#draft.get(name) ?? "";
      const input = element(tag, { name, value, autocomplete: "off", ...properties });
      return element("label", { className: "field" }, label, input);
    };
    const columns = model.text_columns.length ? model.text_columns : ["title"];
    const vector = { name: "embedding", required: true, placeholder: "0.12, -0.5, …" };
    const fields = [
      field("ID", "input", { name: "item_id", required: true }),
      ...columns.map((name) => field(name, "input", { name, className: "attribute" })),
      model.encoder === "given" && field("Vector", "textarea", vector),
    ].filter(Boolean);
    const names = (controls) => JSON.stringify(controls.map(({ name }) => name));
    // Left alone if they are the same, so that the caret stays where it is.
    if (names(fields.map((label) => label.lastChild)) !== names(inputs())) {
      redraw(byId("item-fields"), ...fields);
    }
    byId("copy-top").hidden = !model.text_columns.length;
  }

  #keepDraft() {
    for (const { name, value } of inputs()) this.#draft.set(name, value);
    remember("draft", [...this.#draft]);
  }

  #say(text, options) {
    this.#added = null;
    note(byId("item-note"), text, options);
  }

  #copyTopResult() {
    const top = this.#lists.shown[0]?.answer?.items[0];
    if (!top) return this.#say("There is no result to copy.", { failed: true });
    const [id, ...others] = inputs();
    id.value = `${top.item_id}-copy`;
    for (const input of others.filter((other) => other.matches(".attribute"))) {
      input.value = spell(top.attributes[input.name]);
    }
    this.#keepDraft();
  }

  #attempt(work) {
    return unlessBusy(form, async () => {
      try {
        await work();
      } catch (error) {
        const text = recall("unanswered")
          ? "No answer came, so it may or may not have been added. It is safe to add it again."
          : `Not added. ${error.isUncertain ? "No answer came: try again." : error.message}`;
        this.#say(text, { failed: true });
      }
    });
  }

  async #add() {
    const given = inputs().map(({ name, value }) => [name, value.trim()]);
    const fields = Object.fromEntries(given.filter(([, text]) => text));
    const id = fields.item_id;
    const isRetry = id === recall("unanswered");
    if (!isRetry) remember("unanswered", null);
    if (fields.embedding) fields.embedding = parseVector(fields.embedding);
    if (!id || !fitsInPath(id)) throw new Error("Choose an ID of more than spaces and dots.");
    // The API would replace an item of that ID, which a playground should not do by accident.
    if (!isRetry && (await getItem(id))) {
      throw new Error(`${id} is in the catalogue already: choose another ID.`);
    }
    remember("unanswered", id);
    const { items } = await registerItem(fields).catch((error) => {
      if (!error.isUncertain) remember("unanswered", null);
      throw error;
    });
    await this.#announce(items[0]);
  }

  /** Find out what became of an item whose answer was lost. It may also still be on its way. */
  async #settle() {
    const item = await getItem(recall("unanswered"));
    if (item) await this.#announce(item);
  }

  async #announce(item) {
    remember("unanswered", null);
    this.#lists.highlight(item.item_id);
    await catalogueChanged();
    this.#added = item;
    this.#report();
  }

  /** The note follows the lists, so that its advice fits what is ticked now. */
  #report() {
    if (!this.#added) return;
    const { item_id: id, warning } = this.#added;
    const doubt = warning ? " The model can't tell what it is, as it has no text that it reads." : "";
    note(byId("item-note"), `Added ${id}.${doubt} ${this.#arrival(id)}`);
  }

  #arrival(itemId) {
    if (!this.#model.ranks_cold_items) return "This model lists new items once it is retrained.";
    const { shown } = this.#lists;
    const places = shown.flatMap(({ mode, answer }) => {
      const rank = (answer?.items.findIndex((item) => item.item_id === itemId) ?? -1) + 1;
      return rank ? [`number ${rank} in ${mode}`] : [];
    });
    if (places.length) return `It arrived as ${places.join(", ")}.`;
    if (shown.some(({ error }) => error)) return "";
    if (shown.every(({ mode }) => mode === "generative")) {
      const others = this.#model.modes.filter((mode) => mode !== "generative");
      const cause = shown.length ? "Generative lists a new item only in a kept place. " : "";
      return `${cause}Tick ${others.join(" or ")} to see where it arrives.`;
    }
    const remedy = byId("reserve").checked ? "" : ", or keep places for new items";
    return `It isn't among these results: try another history${remedy}.`;
  }
}
