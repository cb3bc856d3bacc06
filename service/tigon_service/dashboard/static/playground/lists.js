// The playground's recommendations: one list for each mode being compared.

import { recommend } from "../api.js";
import { lookUp } from "../items/catalogue.js";
import { byId, element, redraw, remark } from "../dom.js";
import { itemRow } from "../items/dialog.js";
import { badge, itemDetail, itemLabel } from "../items/labels.js";
import { reasonOf } from "../items/reasons.js";
import { coalesced } from "../pacing.js";
import { recall, remember } from "../session.js";
import { plainly } from "../wording.js";

const RESERVED_SHARE = 0.2;
const MOVE = { duration: 220, easing: "ease-out" };
const MODES = {
  hybrid: "every source, weighed",
  liger: "predicted and new items",
  generative: "predicted items alone",
  dense: "nearest items alone",
};
const SOURCES = {
  generated: ["predicted", "blue", "The model generated its semantic ID"],
  dense: ["nearest", "violet", "Among the items nearest to the history"],
  new: ["new", "green", "The model has not trained on it"],
  popular: ["popular", "", "Recently popular"],
  history: ["in history", "orange", "It is in the history"],
  trending: ["trending", "orange", "It has many recent events"],
  co_occurrence: ["often with", "orange", "Others had it along with an item of the history"],
};

export class Lists {
  shown = []; // { mode, answer } or { mode, error }, as last drawn
  onDrawn = () => {};
  refresh = coalesced(() => this.#refresh());
  #added = new Set();
  #timeline;

  constructor(timeline) {
    this.#timeline = timeline;
    byId("reserve").checked = recall("reserve");
    byId("reserve").onchange = byId("modes").onchange = () => {
      remember("modes", this.#modes());
      remember("reserve", byId("reserve").checked);
      this.refresh();
    };
  }

  useModel(model) {
    const modes = [...new Set([model.default_mode, ...model.modes])];
    const kept = (recall("modes") ?? []).filter((mode) => modes.includes(mode));
    const chosen = kept.length ? kept : [model.default_mode];
    const boxes = modes.map((mode) => {
      const box = { type: "checkbox", name: mode, checked: chosen.includes(mode) };
      return element("label", { className: "chip", title: MODES[mode] }, element("input", box), mode);
    });
    redraw(byId("modes"), ...boxes);
    byId("reserve-label").hidden = !model.ranks_cold_items;
    byId("reserve").checked &&= model.ranks_cold_items;
  }

  /** Make an item that was just registered stand out wherever it arrives. */
  highlight(itemId) {
    this.#added.add(itemId);
  }

  request(mode = this.#modes()[0]) {
    const share = byId("reserve").checked ? { min: RESERVED_SHARE } : null;
    return { ...this.#timeline.request(), mode, new_item_share: share };
  }

  #modes() {
    return [...byId("modes").querySelectorAll(":checked")].map((box) => box.name);
  }

  async #refresh() {
    this.shown = await Promise.all(this.#modes().map((mode) => this.#ask(mode)));
    const rows = () => [...byId("lists").querySelectorAll("li")];
    const tops = new Map(rows().map((row) => [row.dataset.key, row.offsetTop]));
    const columns = this.shown.map((list) => this.#column(list));
    const hint = remark("Choose a mode, or several to compare them.");
    redraw(byId("lists"), ...(columns.length ? columns : [hint]));
    this.onDrawn();
    if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
    for (const row of rows()) {
      const rise = tops.get(row.dataset.key) - row.offsetTop;
      if (Number.isNaN(rise)) row.animate({ opacity: [0.2, 1] }, MOVE);
      else if (rise) row.animate({ translate: [`0 ${rise}px`, "0 0"] }, MOVE);
    }
  }

  async #ask(mode) {
    try {
      const answer = await recommend({ ...this.request(mode), explain: true });
      const complete = async (item) =>
        Object.assign(item, {
          semantic_id: (await lookUp(item.item_id)).semantic_id,
          why: await reasonOf(item),
        });
      await Promise.all(answer.items.map(complete));
      return { mode, answer };
    } catch (error) {
      return { mode, error };
    }
  }

  #column({ mode, answer, error }) {
    const title = element("h4", {}, mode, element("small", {}, MODES[mode]));
    const column = (...parts) => element("section", { ariaLabel: `${mode} list` }, title, ...parts);
    if (error) return column(remark(error.message, "failed"));
    const remarks = [
      answer.fallback && "With no usable history, these are popular items.",
      answer.unknown_items.length && `Skipped as unknown: ${answer.unknown_items.join(", ")}.`,
      !answer.items.length && "No item can be listed.",
    ];
    return column(
      element("ol", { className: "ranked" }, ...answer.items.map((item) => this.#row(mode, item))),
      remark(remarks.filter(Boolean).join(" ")),
      ...answer.warnings.map((warning) => remark(plainly(warning), "warning")),
    );
  }

  #row(mode, item) {
    const label = itemLabel(
      item,
      badge(...(SOURCES[item.source] ?? [item.source])),
      element("code", { title: "Semantic ID" }, item.semantic_id?.join("·") ?? "no semantic ID"),
      element(
        "span",
        { className: "why", title: "Reason" },
        item.why.words,
        item.why.cause && ` ${item.why.cause}`,
      ),
      element("span", { className: "about" }, itemDetail(item)),
      element("span", { className: "score", title: "Score" }, item.score.toFixed(2)),
    );
    const row = itemRow(item, [label], { onPick: () => this.#timeline.add(item), list: mode });
    row.classList.toggle("added", this.#added.has(item.item_id));
    return row;
  }
}
