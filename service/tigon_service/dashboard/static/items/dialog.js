// One item's details, where it can be hidden or deleted; and the rows that lead there.

import { deleteItem, fitsInPath, getItem, setHidden } from "../api.js";
import { catalogueChanged } from "./catalogue.js";
import { onRecovery } from "../connection.js";
import { confirmed, showDialog } from "../dialogs.js";
import { button, byId, element, note, redraw } from "../dom.js";
import { itemName, spell } from "./labels.js";
import { unlessBusy } from "../pacing.js";

const dialog = byId("item-dialog");
let shown;

/** A row of a list: its label, which may be pressed, any `actions`, and the way to its details. */
export function itemRow(item, label, { onPick = () => openItem(item), actions = [], list = "" } = {}) {
  const key = `${list} ${item.item_id}`;
  const details = {
    className: "quiet more",
    name: `details ${key}`,
    title: "Details",
    ariaLabel: `Details of ${itemName(item)}`,
    onclick: () => openItem(item),
  };
  const pick = button({ className: "pick", name: `pick ${key}`, onclick: onPick }, ...label);
  const row = element("li", { className: "row" }, pick, ...actions, button(details, "⋯"));
  row.dataset.key = key;
  return row;
}

export function openItem(item) {
  draw(item);
  showDialog(dialog);
  load();
}

async function load() {
  const asked = shown;
  try {
    const item = await getItem(asked.item_id);
    if (shown === asked) draw(item ?? { ...asked, deleted: true });
  } catch (error) {
    note(byId("item-state"), error.message, { failed: true });
  }
}

function draw(item) {
  shown = item;
  const codes = item.semantic_id ? [["Semantic ID", item.semantic_id.join("·")]] : [];
  const rows = [["ID", item.item_id], ...Object.entries(item.attributes), ...codes];
  const row = ([name, value]) =>
    element("div", {}, element("dt", {}, name), element("dd", { dir: "auto" }, spell(value)));
  byId("item-name").textContent = itemName(item);
  redraw(byId("item-details"), ...rows.map(row));
  byId("item-hide").textContent = item.hidden ? "Show again" : "Hide…";
  byId("item-hide").hidden = Boolean(item.deleted);
  byId("item-delete").hidden = Boolean(item.deleted) || !fitsInPath(item.item_id);
  const remarks = [
    item.hidden && "Hidden: it is in no list.",
    item.cold && "New: the model has not trained on it.",
    !fitsInPath(item.item_id) && "A browser can't delete an item with this ID, but can hide it.",
  ];
  note(byId("item-state"), item.deleted ? "Deleted." : remarks.filter(Boolean).join(" "));
  if (item.deleted) byId("item-close").focus();
}

/** `change` resolves to the item as it then is. */
function attempt(question, change) {
  return unlessBusy(dialog, async () => {
    const item = shown;
    if (question && !(await confirmed(question))) return;
    try {
      const changed = await change(item);
      if (shown.item_id === item.item_id) draw(changed);
      catalogueChanged();
    } catch (error) {
      const doubt = error.isUncertain ? " The change may have been made all the same." : "";
      note(byId("item-state"), error.message + doubt, { failed: true });
    }
  });
}

byId("item-close").onclick = () => dialog.close();

byId("item-hide").onclick = () => {
  const text =
    "No user will be recommended it. You can find it under Hidden items in the shop, and show it again.";
  const question = { title: `Hide ${itemName(shown)}?`, text, action: "Hide it" };
  const flip = async (item) => (await setHidden(item.item_id, !item.hidden)).items[0];
  attempt(shown.hidden ? null : question, flip);
};

byId("item-delete").onclick = () => {
  const text = "It leaves the catalogue, for this model and later ones, until it is added again.";
  attempt({ title: `Delete ${itemName(shown)}?`, text, action: "Delete it" }, async (item) => {
    await deleteItem(item.item_id);
    return { ...item, deleted: true };
  });
};

onRecovery(() => dialog.open && load());
