// A shop's rules: the form that makes them, and the fields of a request that they come to.

import { searchItems } from "./api.js";
import { button, byId, element, note, redraw } from "./dom.js";
import { itemName } from "./items.js";
import { startSearch } from "./search.js";
import { recall, remember } from "./session.js";

const SAMPLED_ITEMS = 200;
const SUGGESTED_VALUES = 100;
const HELP = {
  boost: "Make some items likelier to be shown. Below 1, it makes them less likely.",
  pin: "Keep one item in a fixed place. Choose the place, then the item.",
  limit: "Show only so many items that share a value, such as one brand.",
  filter: "Show only the items that meet a condition.",
};
const CONDITIONS = { is: "is", not: "is not", lte: "is at most", gte: "is at least" };

const form = byId("rule-form");
const control = (name) => form.elements[name];
const wanted = ({ condition, value }) => (condition === "is" ? value : { [condition]: value });
const inWords = ({ attribute, condition, value }) => `${attribute} ${CONDITIONS[condition]} ${value}`;

const SENTENCES = {
  boost: (rule) => `Boost ${rule.factor} times where ${inWords(rule)}`,
  pin: (rule) => `Pin ${rule.name} in place ${rule.position}`,
  limit: (rule) => `At most ${rule.most} with the same ${rule.attribute}`,
  filter: (rule) => `Only where ${inWords(rule)}`,
};

/** Whether two rules can't both be sent, so that the newer replaces the older. */
function clash(a, b) {
  if (a.kind !== b.kind) return false;
  if (a.kind === "pin") return a.itemId === b.itemId || a.position === b.position;
  if (a.attribute !== b.attribute) return false;
  if (a.kind === "limit") return true;
  if (a.condition === b.condition && ["is", "not"].includes(a.condition)) return a.value === b.value;
  return a.condition === b.condition || (a.kind === "filter" && [a, b].some((r) => r.condition === "is"));
}

/** Several values of one attribute are alternatives. */
function filterOf(rules) {
  const byName = (list, name) => [...Map.groupBy(list, (rule) => rule[name])];
  const conditionsOf = (list) =>
    byName(list, "condition").map(([condition, same]) => {
      const values = same.map((rule) => rule.value);
      return [condition, values.length > 1 ? values : values[0]];
    });
  return Object.fromEntries(
    byName(rules, "attribute").map(([attribute, list]) => {
      const conditions = Object.fromEntries(conditionsOf(list));
      return [attribute, conditions.is ?? conditions];
    }),
  );
}

export class Rules {
  onChange = () => {};
  #rules = recall("rules") ?? [];
  #values = new Map(); // by attribute, those of a sample of the catalogue
  #search = startSearch(byId("pin-search"), (item) => this.#pin(item));

  constructor() {
    form.onchange = ({ target }) => target.name === "kind" && this.#showFields();
    control("attribute").oninput = () => this.#suggestValues();
    form.onsubmit = (event) => {
      event.preventDefault();
      this.#submit();
    };
    this.#showFields();
    this.#draw();
  }

  /** The fields that a request needs for these rules. */
  fields() {
    const { boost, pin, limit, filter } = Object.groupBy(this.#rules, (rule) => rule.kind);
    return {
      filter: filter && filterOf(filter),
      boost: boost?.map((rule) => ({ filter: { [rule.attribute]: wanted(rule) }, factor: rule.factor })),
      pin: pin?.map((rule) => ({ item_id: rule.itemId, position: rule.position })),
      max_per: limit && Object.fromEntries(limit.map((rule) => [rule.attribute, rule.most])),
    };
  }

  filters() {
    return this.#rules.some((rule) => rule.kind === "filter");
  }

  async refresh() {
    this.#search();
    const items = await searchItems("", SAMPLED_ITEMS).catch(() => []); // the lists show the error
    const entries = items.flatMap((item) => Object.entries(item.attributes));
    const steps = ([, value]) => [value].flat().flatMap((v) => (typeof v === "string" ? v.split(" > ") : v));
    for (const [name, same] of Map.groupBy(entries, ([name]) => name)) {
      this.#values.set(name, [...new Set(same.flatMap(steps))].filter((v) => typeof v !== "object"));
    }
    redraw(byId("attribute-names"), ...[...this.#values.keys()].map((value) => element("option", { value })));
  }

  #suggestValues() {
    const values = (this.#values.get(control("attribute").value) ?? []).slice(0, SUGGESTED_VALUES);
    redraw(byId("attribute-values"), ...values.map((value) => element("option", { value })));
  }

  #showFields() {
    const kind = control("kind").value;
    byId("rule-help").textContent = HELP[kind];
    note(byId("rule-note"), "");
    for (const part of form.querySelectorAll("[data-kinds]")) {
      part.hidden = !part.dataset.kinds.includes(kind);
      for (const input of part.querySelectorAll("input, button")) input.disabled = part.hidden;
    }
  }

  /** The service tells the text "12" from the number 12, so follow the attribute's own type. */
  #typed(attribute, condition, text) {
    const type = typeof this.#values.get(attribute)?.[0];
    if (type === "boolean" && /^(true|false)$/i.test(text)) return text.toLowerCase() === "true";
    const isNumeric = type === "number" || condition === "lte" || condition === "gte";
    return isNumeric && text && Number.isFinite(+text) ? +text : text;
  }

  #submit() {
    const [kind, attribute, condition] = ["kind", "attribute", "condition"].map((n) => control(n).value.trim());
    if (kind === "pin") return;
    if (kind === "limit") return this.#add({ kind, attribute, most: control("most").valueAsNumber });
    const value = this.#typed(attribute, condition, control("value").value.trim());
    if (["lte", "gte"].includes(condition) && typeof value !== "number") {
      return note(byId("rule-note"), "That condition needs a number, such as 9.5.", { failed: true });
    }
    this.#add({ kind, attribute, condition, value, factor: control("factor").valueAsNumber });
  }

  #pin(item) {
    if (!control("position").reportValidity()) return;
    const position = control("position").valueAsNumber;
    this.#add({ kind: "pin", itemId: item.item_id, name: itemName(item), position });
  }

  #add(rule) {
    this.#replace([...this.#rules.filter((other) => !clash(rule, other)), rule]);
  }

  #replace(rules) {
    remember("rules", (this.#rules = rules));
    note(byId("rule-note"), "");
    this.#draw();
    this.onChange();
  }

  #draw() {
    const row = (rule) => {
      const sentence = SENTENCES[rule.kind](rule);
      const onclick = () => this.#replace(this.#rules.filter((other) => other !== rule));
      const remove = { className: "quiet remove", ariaLabel: `Remove the rule: ${sentence}`, onclick };
      return element("li", {}, element("span", { className: "item" }, sentence), button(remove, "×"));
    };
    redraw(byId("rule-list"), ...this.#rules.map(row));
    byId("rule-request").hidden = !this.#rules.length;
    byId("rule-fields").textContent = JSON.stringify(this.fields(), null, 2);
  }
}
