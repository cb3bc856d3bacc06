// Starts, stops and promotes experiments.

import { getPlacements, getVersions, startExperiment, stopExperiment } from "../api.js";
import { moment } from "../dates.js";
import { confirmed } from "../dialogs.js";
import { byId, element, redrawIfChanged } from "../dom.js";
import { reporting, unlessBusy } from "../pacing.js";
import { ALL } from "../placements/editor.js";
import { RuleList } from "../rules/list.js";
import { whoGetsWhat } from "./experiment.js";
import { isNamedBySite } from "./totals.js";

const HELP = {
  holdout: "Some users get no recommendations. This shows what the lists earn.",
  popular: "Some users get the same bestsellers. This shows what personal lists earn.",
  model: "Some users get their lists from another version of the model.",
  rules: "Some users get the rules below in place of the stored ones.",
};

const form = byId("experiment-form");
const control = (name) => form.elements[name];

export class ExperimentControls {
  #report = null;
  #stored = new Map(); // rules by placement
  #served = [];
  #areRulesEdited = false;
  #rules = new RuleList(() => (this.#areRulesEdited = true));
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    byId("experiment-rules").append(this.#rules.node);
    byId("stop-experiment").onclick = () => this.#attempt(() => this.#stop(false));
    byId("promote").onclick = () => this.#attempt(() => this.#stop(true));
    form.oninput = () => this.#showFields();
    form.onsubmit = (event) => {
      event.preventDefault();
      this.#attempt(() => this.#start());
    };
    this.#showFields();
  }

  show(report) {
    this.#report = report;
    form.hidden = Boolean(report.promotion);
    byId("experiment-actions").hidden = !report.promotion;
    byId("promote").hidden = !report.promotion?.allowed;
  }

  suggestPlacements(served = this.#served) {
    this.#served = served.filter(isNamedBySite);
    const names = [...new Set([...this.#stored.keys(), ...this.#served])].filter((name) => name !== ALL);
    redrawIfChanged(byId("placement-names"), ...names.sort().map((name) => element("option", {}, name)));
  }

  /** Read the versions and the rules that can be tested. */
  refresh() {
    return reporting(byId("form-note"), async () => {
      const [versions, placements] = await Promise.all([getVersions(), getPlacements()]);
      const option = ({ version, created_at: time }) =>
        element("option", { value: version }, `${version} (${moment(time)})`);
      const none = element("option", { value: "" }, "None yet: train one with --no-activate");
      redrawIfChanged(control("version"), ...(versions.length ? versions.map(option) : [none]));
      this.#stored = new Map(placements.map(({ name, rules }) => [name, rules]));
      this.suggestPlacements();
      this.#showFields();
      return "";
    });
  }

  get #placement() {
    const name = control("placement").value.trim();
    return name && name !== ALL ? name : undefined;
  }

  #showFields() {
    const kind = control("kind").value;
    byId("experiment-help").textContent = HELP[kind];
    byId("experiment-version").hidden = control("version").disabled = kind !== "model";
    byId("experiment-rules").hidden = kind !== "rules";
    if (!this.#areRulesEdited) this.#rules.show(this.#stored.get(this.#placement ?? ALL) ?? {});
  }

  /** Whatever comes of `step`, the view then shows what is running. */
  #attempt(step) {
    const andRefresh = () => step().finally(() => Promise.all([this.#onChange(), this.refresh()]));
    return unlessBusy(byId("experiment"), () => reporting(byId("experiment-note"), andRefresh));
  }

  async #start() {
    const [kind, share, placement] = [
      control("kind").value,
      control("share").valueAsNumber / 100,
      this.#placement,
    ];
    const arm = { model: { version: control("version").value }, rules: { rules: this.#rules.fields } }[
      kind
    ] ?? { [kind]: true };
    const text = `From now on, ${whoGetsWhat({ share, kind, placement })}. The last experiment's report is replaced.`;
    if (!(await confirmed({ title: "Start the experiment?", text, action: "Start it" }))) return;
    const { warnings } = await startExperiment({ ...arm, share, placement });
    this.#areRulesEdited = false;
    return ["Started.", ...warnings].join(" ");
  }

  async #stop(promote) {
    const { experiment, promotion, next_step: advice } = this.#report;
    const question = promote
      ? { title: "Promote it?", text: `${promotion.effect} The report says: ${advice}`, action: "Promote it" }
      : {
          title: "Stop the experiment?",
          text: "Everyone gets the usual lists again. It can't be resumed.",
          action: "Stop it",
        };
    if (!(await confirmed(question))) return;
    await stopExperiment({ id: experiment.id, promote });
    return promote ? "Promoted." : "Stopped.";
  }
}
