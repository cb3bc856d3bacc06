// One user's list, as a shop would show it: a click is an event, and the next list knows of it.

import { eraseUser, recommend, sendEvent } from "./api.js";
import { byId, element, note } from "./dom.js";
import { itemLabel, itemName } from "./items.js";

const LENGTH = 8;
const CLICKS_SHOWN = 3;

/** Nothing is asked until a user is named, since naming one may need a key. */
export function offerUserList(firstUser) {
  let [user, clicked, busy] = [null, [], false];

  /** One step at a time, so that a double click can't land on the next list. */
  async function showAfter(step) {
    if (busy) return;
    byId("user").ariaBusy = busy = true;
    try {
      await step();
      draw(await recommend({ user_id: user, k: LENGTH, include_attributes: true }));
    } catch (error) {
      note(byId("user-note"), error.message, { failed: true });
    }
    byId("user").ariaBusy = busy = false;
  }

  function draw({ items, fallback, warnings }) {
    byId("user-list").replaceChildren(...items.map(row));
    const names = clicked.slice(-CLICKS_SHOWN).map(itemName).join(", ");
    byId("user-clicks").textContent = names && `just clicked ${names}`;
    const hint = fallback ? "No history yet, so these are popular items. Click one." : "";
    note(byId("user-note"), warnings.join(" ") || hint, { failed: warnings.length > 0 });
  }

  function row(item) {
    async function click() {
      await sendEvent({ user_id: user, item_id: item.item_id, timestamp: Date.now() });
      clicked.push(item);
    }
    const onclick = ({ detail }) => detail < 2 && showAfter(click);
    const button = element("button", { className: "pick", type: "button", onclick }, itemLabel(item));
    return element("li", {}, button);
  }

  function open() {
    [user, clicked] = [byId("user-id").value, []];
    byId("user-name").textContent = user;
    byId("user-clicks").textContent = "";
    byId("user-list").replaceChildren();
    byId("user").hidden = false;
  }

  async function erase() {
    if (!confirm(`Erase every stored event of ${user}? This can't be undone.`)) return;
    await eraseUser(user);
    clicked = [];
  }

  byId("user-form").onsubmit = (event) => {
    event.preventDefault();
    showAfter(open);
  };
  byId("erase-user").onclick = () => showAfter(erase);
  if (firstUser) {
    byId("user-id").value = firstUser;
    showAfter(open);
  }
}
