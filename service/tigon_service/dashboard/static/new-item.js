// The form that registers an item, and reports where it arrives.

import { deleteItem, findItem, fitsInPath, registerItem } from "./api.js";
import { byId, element, note, pause } from "./dom.js";
import { itemLabel, spell } from "./items.js";

const SPREAD_MILLISECONDS = 1000; // every worker has a change by then

function field(label, tag, properties) {
  return element("label", {}, label, element(tag, { autocomplete: "off", ...properties }));
}

function parseVector(text) {
  const numbers = text.split(/[\s,[\]]+/).filter(Boolean).map(Number);
  if (!numbers.every(Number.isFinite)) throw new Error("embedding: give numbers, comma-separated");
  return numbers;
}

export class NewItemForm {
  #model;
  #lists;
  #onChange;

  constructor(lists, onChange) {
    this.#lists = lists;
    this.#onChange = onChange;
    byId("copy-top").onclick = () => this.#copyTopResult();
    byId("item-form").onsubmit = (event) => {
      event.preventDefault();
      this.#attempt(event.submitter, () => this.#add());
    };
  }

  useModel(model) {
    this.#model = model;
    const columns = model.text_columns.length ? model.text_columns : ["title"];
    const fields = [
      field("ID", "input", { name: "item_id", required: true }),
      ...columns.map((name) => field(name, "input", { name, className: "attribute" })),
    ];
    if (model.encoder === "given") {
      const vector = { name: "embedding", required: true, placeholder: "0.12, -0.5, …" };
      fields.push(field("embedding", "textarea", vector));
    }
    byId("item-fields").replaceChildren(...fields);
    byId("copy-top").hidden = !model.text_columns.length;
  }

  #copyTopResult() {
    const top = this.#lists.shown[0]?.answer?.items[0];
    if (!top) return note(byId("item-note"), "There is no result to copy.", { failed: true });
    byId("item-fields").querySelector("input").value = `${top.item_id}-copy`;
    for (const input of byId("item-fields").querySelectorAll(".attribute")) {
      input.value = spell(top.attributes[input.name]);
    }
  }

  /** Make a change, refresh the page's lists, and show what `change` then has to report. */
  async #attempt(button, change) {
    button.disabled = true;
    try {
      const report = await change();
      await this.#onChange();
      note(byId("item-note"), report());
      // Another worker may have answered, before the change reached it.
      pause(SPREAD_MILLISECONDS).then(async () => {
        const reported = byId("item-note").textContent === report();
        await this.#onChange();
        if (reported) note(byId("item-note"), report());
      });
    } catch (error) {
      note(byId("item-note"), error.message, { failed: true });
    } finally {
      button.disabled = false;
    }
  }

  async #add() {
    const given = [...new FormData(byId("item-form"))].map(([name, text]) => [name, text.trim()]);
    const fields = Object.fromEntries(given.filter(([, text]) => text));
    if (fields.embedding) fields.embedding = parseVector(fields.embedding);
    const id = fields.item_id;
    if (!id || !fitsInPath(id)) throw new Error("Choose an ID of more than spaces and dots.");
    // The API would replace an item of that ID, which a playground should not do by accident.
    if (await findItem(id)) throw new Error(`${id} is in the catalogue already: choose another ID.`);
    const [item] = (await registerItem(fields)).items;
    this.#lists.highlight(id);
    this.#listAdded(item);
    const added = item.warning ? `Added, but ${item.warning}.` : "Added.";
    return () => `${added} ${this.#arrival(id)}`;
  }

  #arrival(itemId) {
    if (!this.#model.ranks_cold_items) return "This model lists new items once it is retrained.";
    const places = this.#lists.shown.flatMap(({ mode, answer }) => {
      const rank = (answer?.items.findIndex((item) => item.item_id === itemId) ?? -1) + 1;
      return rank ? [`number ${rank} in ${mode}`] : [];
    });
    if (places.length) return `It arrived as ${places.join(", ")}.`;
    const remedy = byId("reserve").checked ? "" : ", or keep places for new items";
    return `Others rank above it here: try another history${remedy}.`;
  }

  #listAdded(item) {
    const remove = element("button", { type: "button", className: "quiet" }, "Delete");
    const row = element("li", {}, itemLabel(item), remove);
    remove.onclick = () =>
      this.#attempt(remove, async () => {
        await deleteItem(item.item_id);
        row.remove();
        return () => `Deleted ${item.item_id}.`;
      });
    byId("added").append(row);
  }
}
