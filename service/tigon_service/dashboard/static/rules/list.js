// Some rules as sentences, which the user adds to and takes from.

import { button, element, redraw } from "../dom.js";
import { coalesced } from "../pacing.js";
import { askForRule } from "./dialog.js";
import { withRule } from "./fields.js";
import { rulesIn } from "./sentences.js";

export class RuleList {
  fields = {}; // as a request has them
  node;
  #list = element("ul", { className: "chosen" });
  #draw = coalesced(async () =>
    redraw(this.#list, ...(await rulesIn(this.fields)).map((rule) => this.#row(rule))),
  );
  #onChange;

  constructor(onChange, { hasSettings = true } = {}) {
    this.#onChange = onChange;
    const add = async () => {
      const rule = await askForRule({ hasSettings });
      if (rule) this.#change(withRule(this.fields, rule));
    };
    this.node = element("div", { className: "rules" }, this.#list, button({ onclick: add }, "Add a rule…"));
  }

  show(fields) {
    this.fields = fields;
    return this.#draw();
  }

  #change(fields) {
    this.show(fields);
    this.#onChange(fields);
  }

  #row({ sentence, without }) {
    const onclick = () => this.#change(without);
    const remove = { className: "quiet remove", ariaLabel: `Remove the rule: ${sentence}`, onclick };
    return element("li", {}, element("span", { className: "item" }, sentence), button(remove, "×"));
  }
}
