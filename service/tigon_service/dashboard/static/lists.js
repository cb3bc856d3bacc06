// The recommendations: one list for each mode being compared.

import { getItem, recommend } from "./api.js";
import { byId, coalesced, element } from "./dom.js";
import { badge, itemDetail, itemLabel } from "./items.js";

const RESERVED_SHARE = 0.2;
const MOVE = { duration: 220, easing: "ease-out" };
const MODES = {
  hybrid: "beam, nearest and new items",
  liger: "beam and new items, by cosine",
  generative: "the beam alone",
  dense: "nearest items by cosine",
};
const SOURCES = {
  generated: "The beam search generated its semantic ID",
  dense: "Found among the nearest items",
  new: "A cold item: the model has not trained on it",
  popular: "Recently popular: the history has nothing usable",
};

export class Lists {
  shown = []; // { mode, answer } or { mode, error }, as last drawn
  refresh = coalesced(() => this.#refresh());
  #semanticIds = new Map(); // by item ID; promises, which the columns share
  #added = new Set();
  #timeline;

  constructor(timeline) {
    this.#timeline = timeline;
    byId("reserve").onchange = this.refresh;
  }

  useModel(model) {
    const modes = [...new Set([model.default_mode, ...model.modes])];
    const kept = this.#modes().filter((mode) => modes.includes(mode));
    const chosen = kept.length ? kept : [model.default_mode];
    const boxes = modes.map((mode) => {
      const box = { type: "checkbox", value: mode, checked: chosen.includes(mode) };
      const input = element("input", { ...box, onchange: this.refresh });
      return element("label", { className: "chip", title: MODES[mode] }, input, mode);
    });
    byId("modes").replaceChildren(...boxes);
    byId("reserve-label").hidden = !model.ranks_cold_items;
    byId("reserve").checked &&= model.ranks_cold_items;
    this.#semanticIds.clear();
  }

  /** Make an item that was just registered stand out wherever it arrives. */
  highlight(itemId) {
    this.#added.add(itemId);
    this.#semanticIds.delete(itemId);
  }

  request(mode = this.#modes()[0]) {
    const share = byId("reserve").checked ? { min: RESERVED_SHARE } : null;
    return { ...this.#timeline.request(), mode, new_item_share: share, include_attributes: true };
  }

  #modes() {
    return [...byId("modes").querySelectorAll(":checked")].map((box) => box.value);
  }

  async #refresh() {
    this.shown = await Promise.all(this.#modes().map((mode) => this.#ask(mode)));
    const rows = () => [...byId("lists").querySelectorAll("li")];
    const tops = new Map(rows().map((row) => [row.dataset.key, row.offsetTop]));
    const columns = this.shown.map((list) => this.#column(list));
    const hint = element("p", { className: "note" }, "Choose a mode, or several to compare them.");
    byId("lists").replaceChildren(...(columns.length ? columns : [hint]));
    if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
    for (const row of rows()) {
      const rise = tops.get(row.dataset.key) - row.offsetTop;
      if (Number.isNaN(rise)) row.animate({ opacity: [0.2, 1] }, MOVE);
      else if (rise) row.animate({ translate: [`0 ${rise}px`, "0 0"] }, MOVE);
    }
  }

  async #ask(mode) {
    try {
      const answer = await recommend(this.request(mode));
      const codes = await Promise.all(answer.items.map((item) => this.#semanticId(item.item_id)));
      answer.items.forEach((item, index) => (item.semantic_id = codes[index]));
      return { mode, answer };
    } catch (error) {
      this.#semanticIds.clear(); // a failed look-up must not be remembered
      return { mode, error };
    }
  }

  #semanticId(itemId) {
    if (!this.#semanticIds.has(itemId)) {
      const codes = getItem(itemId).then((item) => item?.semantic_id);
      this.#semanticIds.set(itemId, codes);
    }
    return this.#semanticIds.get(itemId);
  }

  #column({ mode, answer, error }) {
    const title = element("h4", {}, mode, element("small", {}, MODES[mode]));
    const column = element("section", { ariaLabel: `${mode} list` }, title);
    if (error) {
      column.append(element("p", { className: "note failed" }, error.message));
      return column;
    }
    const remarks = [
      answer.fallback && "With no usable history, these are popular items.",
      answer.unknown_items.length && `Skipped as unknown: ${answer.unknown_items.join(", ")}.`,
      !answer.items.length && "No item is eligible.",
    ];
    column.append(
      element("ol", {}, ...answer.items.map((item) => this.#row(mode, item))),
      element("p", { className: "note" }, remarks.filter(Boolean).join(" ")),
    );
    return column;
  }

  #row(mode, item) {
    const codes = item.semantic_id?.join("·") ?? "no semantic ID";
    const label = itemLabel(
      item,
      badge(item.source, SOURCES[item.source]),
      element("code", { title: "Semantic ID" }, codes),
      element("span", { className: "about" }, itemDetail(item)),
      element("span", { className: "score", title: "Score" }, item.score.toFixed(2)),
    );
    const pick = { className: "pick", type: "button", onclick: () => this.#timeline.add(item) };
    const className = this.#added.has(item.item_id) ? "added" : "";
    const row = element("li", { className }, element("button", pick, label));
    row.dataset.key = `${mode} ${item.item_id}`;
    return row;
  }
}
