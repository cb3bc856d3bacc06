// Modal dialogs, and the question that comes before a change that is hard to undo.

import { byId, rememberFocus } from "./dom.js";

/** Resolve to the dialog's return value, once it is closed. */
export async function showDialog(dialog) {
  const restoreFocus = rememberFocus(); // its opener may be drawn again meanwhile
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => (dialog.onclose = resolve));
  restoreFocus();
  return dialog.returnValue;
}

export async function confirmed({ title, text, action }) {
  byId("confirm-title").textContent = title;
  byId("confirm-text").textContent = text;
  byId("confirm").textContent = action;
  return (await showDialog(byId("confirm-dialog"))) === "yes";
}
