// The history: its events, and a slider for the time after each. The last one sets `now`.

import { recommend } from "../api.js";
import { lookUp } from "../items/catalogue.js";
import { button, byId, element, redraw } from "../dom.js";
import { EVENT_NAMES, eventOf } from "../events.js";
import { itemLabel, itemName } from "../items/labels.js";
import { linked, recall, remember } from "../session.js";

const UNITS = [
  ["minute", 60, [0, 1, 2, 5, 10, 20, 30, 45]],
  ["hour", 3600, [1, 2, 3, 6, 12]],
  ["day", 86_400, [1, 2, 3, 5, 7, 10, 14, 21, 30, 40, 50]],
  ["month", 30 * 86_400, [2, 3, 6, 12]],
];
const STOPS = UNITS.flatMap(([unit, seconds, counts]) =>
  counts.map((count) => ({
    seconds: count * seconds,
    label: `${count} ${unit}${count === 1 ? "" : "s"} later`,
  })),
);
const FIRST_TYPE = "purchase";
const FIRST_STOP = STOPS.findIndex((stop) => stop.seconds === 10 * 60);

export class Timeline {
  #events = []; // { item, type, stop }, where `stop` is the time until the next event or the request
  #now = Math.floor(Date.now() / 1000);
  #model;
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    byId("clear-history").onclick = () => this.#replace([]);
  }

  /** Start with the items of a link, or as the tab was left, or with the most popular item. */
  async start() {
    const named = linked("item").map((id) => [id, FIRST_STOP]);
    const popular = async () =>
      (await recommend({ history: [], k: 1 })).items.map((item) => [item.item_id, FIRST_STOP]);
    const events = named.length ? named : (recall("history") ?? (await popular()));
    this.#events = await Promise.all(
      events.map(async ([id, stop, type = FIRST_TYPE]) => ({ item: await lookUp(id), type, stop })),
    );
    this.#keep();
  }

  add(item) {
    this.#replace([...this.#events, { item, type: FIRST_TYPE, stop: FIRST_STOP }]);
  }

  useModel(model) {
    this.#model = model;
    this.#draw();
  }

  /** The `history` and `now` of a request. */
  request() {
    let timestamp = this.#now;
    const newestFirst = this.#events.toReversed().map(({ item, type, stop }) => {
      timestamp -= STOPS[stop].seconds;
      return eventOf(type, item, timestamp, `order-${timestamp}`);
    });
    return { history: newestFirst.reverse(), now: this.#now };
  }

  #replace(events) {
    this.#events = events;
    this.#keep();
    this.#draw();
    this.#onChange();
  }

  #keep() {
    remember(
      "history",
      this.#events.map(({ item, type, stop }) => [item.item_id, stop, type]),
    );
  }

  #draw() {
    const rows = this.#events.flatMap((event) => [this.#eventRow(event), this.#gapRow(event)]);
    if (rows.length) rows.push(element("li", { className: "request" }, "The list is shown"));
    redraw(byId("history"), ...rows);
    byId("history-note").textContent = this.#remarks().filter(Boolean).join(" ");
  }

  #remarks() {
    const { history, gap_edges: edges, uses_now: usesNow } = this.#model;
    if (!this.#events.length) return ["Empty. Pick items from the catalogue or from a list."];
    return [
      this.#events.length > history && `This model reads the newest ${history} events.`,
      !edges.length && "This model ignores the gaps between events.",
      !usesNow && "This model ignores the request time.",
    ];
  }

  #eventRow(event) {
    const remove = {
      className: "quiet remove",
      ariaLabel: `Remove ${itemName(event.item)}`,
      onclick: () => this.#replace(this.#events.filter((other) => other !== event)),
    };
    const option = ([value, name]) => element("option", { value, selected: value === event.type }, name);
    const type = element(
      "select",
      { ariaLabel: `What was done with ${itemName(event.item)}` },
      ...Object.entries(EVENT_NAMES).map(option),
    );
    type.onchange = () => {
      event.type = type.value;
      this.#keep();
      this.#onChange();
    };
    return element("li", { className: "event" }, itemLabel(event.item), type, button(remove, "×"));
  }

  #gapRow(event) {
    const isLast = event === this.#events.at(-1);
    const shown = element("output");
    const slider = element("input", {
      type: "range",
      max: STOPS.length - 1,
      value: event.stop,
      ariaLabel: isLast ? "Request time" : `Gap after ${itemName(event.item)}`,
    });
    const show = () => (shown.value = slider.ariaValueText = STOPS[event.stop].label);
    slider.oninput = () => {
      event.stop = slider.valueAsNumber;
      show();
      this.#keep();
      this.#onChange();
    };
    show();
    return element("li", { className: "gap" }, slider, shown);
  }
}
