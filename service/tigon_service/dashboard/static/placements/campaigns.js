// A placement's campaigns: rules that apply from a first day to a last one.

import { day, DAY_MILLISECONDS, isoDay, millisecondsOf, moment } from "../dates.js";
import { button, byId, element, redraw } from "../dom.js";
import { badge } from "../items/labels.js";
import { RuleList } from "../rules/list.js";

// The service's `until` is the first moment after a campaign, and people name its last day.
const firstDay = ({ from }) => (from === null ? "" : isoDay(millisecondsOf(from)));
const lastDay = ({ until }) => (until === null ? "" : isoDay(millisecondsOf(until) - 1));
const dayAfter = (iso) => isoDay(millisecondsOf(iso) + DAY_MILLISECONDS);
const isMidnight = (time) => millisecondsOf(time) % DAY_MILLISECONDS === 0;

export function period(campaign) {
  const { from, until } = campaign;
  const start = from !== null && `from ${isMidnight(from) ? day(from) : moment(from)}`;
  const end = until !== null && `to ${isMidnight(until) ? day(lastDay(campaign)) : moment(until)}`;
  return [start, end].filter(Boolean).join(" ") || "always";
}

function stateBadge({ from, until }) {
  if (until !== null && millisecondsOf(until) <= Date.now()) return badge("Ended");
  return from !== null && millisecondsOf(from) > Date.now()
    ? badge("To come", "blue")
    : badge("On now", "green");
}

export class Campaigns {
  #campaigns = [];
  #onChange;

  constructor(onChange) {
    this.#onChange = () => onChange(structuredClone(this.#campaigns));
    byId("campaigns").onsubmit = (event) => event.preventDefault();
    byId("add-campaign").onclick = () => {
      this.#replace([...this.#campaigns, { name: this.#freeName(), from: null, until: null, rules: {} }]);
      byId("campaigns").lastChild.querySelector("input").select();
    };
  }

  show(campaigns) {
    this.#campaigns = structuredClone(campaigns);
    redraw(byId("campaigns"), ...this.#campaigns.map((campaign) => this.#panel(campaign)));
  }

  #replace(campaigns) {
    this.show(campaigns);
    this.#onChange();
  }

  #freeName(number = 1) {
    const name = `Campaign ${number}`;
    return this.#campaigns.some((each) => each.name === name) ? this.#freeName(number + 1) : name;
  }

  #panel(campaign) {
    const state = element("p", { className: "status" });
    const showState = () => {
      last.min = firstDay(campaign);
      state.replaceChildren(stateBadge(campaign), element("small", {}, period(campaign)));
    };
    const edit = (change) => {
      Object.assign(campaign, change);
      showState();
      this.#onChange();
    };
    const input = (properties, read) =>
      element("input", { ...properties, oninput: ({ target }) => edit(read(target.value)) });
    const date = (value, read) => input({ type: "date", max: "9999-12-30", value }, read);
    const name = input({ value: campaign.name, required: true, maxLength: 64 }, (text) => ({
      name: text.trim(),
    }));
    const first = date(firstDay(campaign), (iso) => ({ from: iso || null }));
    const last = date(lastDay(campaign), (iso) => ({
      until: iso && !last.validity.rangeOverflow ? dayAfter(iso) : null,
    }));
    const rules = new RuleList((fields) => edit({ rules: fields }));
    const remove = () => this.#replace(this.#campaigns.filter((other) => other !== campaign));
    const labelled = (text, control) => element("label", { className: "stacked" }, text, control);
    rules.show(campaign.rules);
    showState();
    return element(
      "section",
      { className: "campaign" },
      element(
        "div",
        { className: "toolbar" },
        state,
        button({ className: "quiet", onclick: remove }, "Remove campaign"),
      ),
      element(
        "div",
        { className: "fields" },
        labelled("Name", name),
        labelled("First day", first),
        labelled("Last day", last),
      ),
      rules.node,
    );
  }
}
