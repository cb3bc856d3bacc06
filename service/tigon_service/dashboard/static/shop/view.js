// The Shop view: one user's lists and cart under some rules. The lists follow what the user does.

import { recommend, together } from "../api.js";
import { byId } from "../dom.js";
import { openItem } from "../items/dialog.js";
import { itemName } from "../items/labels.js";
import { startSearch } from "../items/search.js";
import { reporting } from "../pacing.js";
import { RuleList } from "../rules/list.js";
import { recall, remember } from "../session.js";
import { Cart } from "./cart.js";
import { Shopper } from "./shopper.js";
import { Slot } from "./slot.js";

const NOTHING_FITS = "No item fits the rules.";

/** Return a function that brings the view up to date. */
export function startShop() {
  const follow = () => Promise.all(slots.map((slot) => slot.follow()));
  const restart = () => Promise.all(slots.map((slot) => slot.restart()));
  const shopper = new Shopper({ onSwitch: restart, onEvents: follow });
  const cart = new Cart(shopper, () => boughtTogether.restart());
  const rules = new RuleList((fields) => (keepRules(fields), restart()), { hasSettings: false });
  const searchHidden = startSearch(byId("hidden-search"), openItem, { browses: true, hidden: true });

  const recording = (type, words) => (item, listId) =>
    reporting(byId("user-note"), async () => {
      await shopper.record(type, [item], listId);
      return `Stored ${words} ${itemName(item)}.`;
    });
  const [view, dislike] = [recording("view", "a view of"), recording("dislike", "a dislike of")];
  const put = (item, listId) => cart.put(item, listId);
  const request = (fields) => ({ user_id: shopper.id, ...rules.fields, ...fields });

  const boughtTogether = new Slot(byId("together"), {
    ask: (fields) => (cart.ids.length ? together(request({ item_ids: cart.ids, ...fields })) : null),
    empty: () => (cart.ids.length ? NOTHING_FITS : "Put an item in the cart to see these."),
    onPick: put,
    actions: { dislike },
  });
  const slots = [
    new Slot(byId("for-you"), {
      ask: (fields) => recommend(request({ history: [], ...fields })),
      empty: () => NOTHING_FITS,
      onPick: view,
      actions: { cart: put, dislike },
    }),
    new Slot(byId("buy-again"), {
      ask: (fields) => shopper.id && recommend(request({ only_seen: true, ...fields })),
      empty: () =>
        `Nothing yet${rules.fields.filter ? " that fits the rules" : ""}. Buy something from the cart.`,
      onPick: view,
      actions: { cart: put, dislike },
    }),
    boughtTogether,
  ];

  byId("shop-rules").append(rules.node);
  keepRules((rules.fields = recall("shop-rules") ?? {}));
  return () => Promise.all([follow(), cart.refresh(), rules.show(rules.fields), searchHidden()]);
}

function keepRules(fields) {
  remember("shop-rules", fields);
  byId("rule-request").hidden = !Object.keys(fields).length;
  byId("rule-fields").textContent = JSON.stringify(fields, null, 2);
}
