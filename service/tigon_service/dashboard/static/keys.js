// The keys that the user has given. They last as long as the tab.

import { byId, note } from "./dom.js";

const NEEDS = {
  read: { title: "This service needs a key", which: "TIGON_API_KEY or TIGON_ADMIN_KEY" },
  change: {
    title: "Changes need a key",
    which: "TIGON_ADMIN_KEY, or TIGON_API_KEY where that is the only one",
  },
};

let asking = null;

const stored = (need) => sessionStorage.getItem(`tigon-key-${need}`);

export const keyFor = (need) => stored(need) ?? stored("read");

/** Resolve to whether a key was given. Requests that fail together share one question. */
export function askForKey(need) {
  return (asking ??= ask(need).finally(() => (asking = null)));
}

function ask(need) {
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
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(stored(need) !== null)));
}
