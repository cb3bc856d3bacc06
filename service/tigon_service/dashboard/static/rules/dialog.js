// The form that makes one rule.

import { showDialog } from "../dialogs.js";
import { byId, element, note, redraw } from "../dom.js";
import { startSearch } from "../items/search.js";
import { sampleAttributes } from "./attributes.js";

const SUGGESTED_VALUES = 100;
const TIME = /^(\d{4}-\d\d-\d\d|now)/;
const HELP = {
  boost: "Make some items likelier to be shown. Below 1, it makes them less likely.",
  pin: "Keep one item in a fixed place. Choose the place, then the item.",
  max_per: "Show only so many items that share a value, such as one brand.",
  filter: "Show only the items that meet a condition. A second “is” on one attribute allows either value.",
  exclude: "Keep one item out of these lists.",
  setting: "Set the list's length or variety, or what it does with the user's own items.",
};

const [dialog, form] = [byId("rule-dialog"), byId("rule-form")];
const control = (name) => form.elements[name];
const search = startSearch(byId("rule-search"), pickItem);
const options = (values) => values.map((value) => element("option", { value }));
let values = new Map();
let made;

/** Resolve to a rule for `withRule`, or to null if the user cancels. */
export async function askForRule({ hasSettings }) {
  made = null;
  form.reset();
  search();
  byId("setting-kind").hidden = !hasSettings;
  showFields();
  suggestAttributes();
  await showDialog(dialog);
  return made;
}

async function suggestAttributes() {
  values = await sampleAttributes();
  redraw(byId("attribute-names"), ...options([...values.keys(), "_added"]));
}

function showFields() {
  const kind = control("kind").value;
  const { value, ...limits } = control("setting").selectedOptions[0].dataset;
  byId("rule-help").textContent = HELP[kind];
  note(byId("rule-note"), "");
  Object.assign(control("amount"), { max: "", step: 1, value: value ?? "" }, limits);
  for (const part of form.querySelectorAll("[data-kinds]")) {
    part.hidden = !part.dataset.kinds.includes(kind) || (part.contains(control("amount")) && !value);
    for (const input of part.querySelectorAll("input")) input.disabled = part.hidden;
  }
}

function finish(rule) {
  made = rule;
  dialog.close();
}

function pickItem({ item_id: itemId }) {
  if (!control("position").reportValidity()) return;
  finish({ field: control("kind").value, itemId, position: control("position").valueAsNumber });
}

function conditionRule(field, attribute) {
  const [operator, text] = [control("operator").value, control("value").value.trim()];
  const rule = { field, attribute, operator, factor: control("factor").valueAsNumber };
  if (!text) throw new Error("Give a value of more than spaces.");
  if (["in", "not"].includes(operator)) {
    return { ...rule, value: values.get(attribute)?.find((each) => String(each) === text) ?? text };
  }
  if (Number.isFinite(+text)) return { ...rule, value: +text };
  if (TIME.test(text)) return { ...rule, value: text };
  throw new Error("That condition needs a number such as 9.5, or a date such as 2026-03-01 or now-30d.");
}

function readRule() {
  const [field, attribute] = [control("kind").value, control("attribute").value.trim()];
  if (field === "setting") {
    const { disabled: isSwitch, valueAsNumber } = control("amount");
    return { field: control("setting").value, value: isSwitch || valueAsNumber };
  }
  if (["pin", "exclude"].includes(field)) throw new Error("Find the item, and choose it.");
  if (!attribute) throw new Error("Give an attribute of more than spaces.");
  if (field === "max_per") return { field, attribute, most: control("most").valueAsNumber };
  return conditionRule(field, attribute);
}

byId("rule-cancel").onclick = () => dialog.close();
form.onchange = ({ target }) => ["kind", "setting"].includes(target.name) && showFields();
form.onsubmit = (event) => {
  event.preventDefault();
  try {
    finish(readRule());
  } catch (error) {
    note(byId("rule-note"), error.message, { failed: true });
  }
};
control("value").onfocus = () => {
  const known = values.get(control("attribute").value.trim()) ?? [];
  redraw(byId("attribute-values"), ...options(known.slice(0, SUGGESTED_VALUES)));
};
