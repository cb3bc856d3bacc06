// The keys that the user has given. They last as long as the tab.

import { showDialog } from "./dialogs.js";
import { byId, note } from "./dom.js";

const NEEDS = {
  read: { title: "This service needs a key", which: "its API key or its admin key" },
  change: { title: "Changes need a key", which: "the admin key, or the API key if that is the only one" },
};

let asking = null;

const stored = (need) => sessionStorage.getItem(`tigon-key-${need}`);

export const keyFor = (need) => stored(need) ?? stored("read") ?? stored("change");

/** Resolve to whether a key was given. Requests that fail together share one question. */
export function askForKey(need) {
  return (asking ??= ask(need).finally(() => (asking = null)));
}

async function ask(need) {
  const dialog = byId("key-dialog");
  const refused = stored(need) !== null;
  sessionStorage.removeItem(`tigon-key-${need}`);
  byId("key-title").textContent = NEEDS[need].title;
  const request = `Enter ${NEEDS[need].which}. It stays in this tab.`;
  note(byId("key-note"), refused ? `That key was refused. ${request}` : request, {
    failed: refused,
  });
  byId("key-cancel").onclick = () => dialog.close();
  byId("key-form").onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem(`tigon-key-${need}`, byId("key").value.trim());
    dialog.close();
  };
  byId("key-form").reset();
  await showDialog(dialog);
  return stored(need) !== null;
}
