// The header: which model is being served, and how.

import { byId, element } from "./dom.js";

/** The metrics need no key, so most facts show before `model` is known. */
export function showFacts(scrape, model) {
  const served = scrape.select("tigon_model_info").map((sample) => sample.labels);
  const count = (name) => scrape.sum(name).toLocaleString("en");
  const facts = {
    Model: served.map(({ version }) => version).join(", "),
    Recipe: [...new Set(served.map(({ recipe }) => recipe))].join(", "),
    Engine: model && `${model.engine} on ${model.device}`,
    Items: count("tigon_items"),
    Cold: count("tigon_cold_items"),
    Workers: count("tigon_workers"),
  };
  const rows = Object.entries(facts)
    .filter(([, value]) => value)
    .map(([name, value]) => element("div", {}, element("dt", {}, name), element("dd", {}, value)));
  // Left alone when nothing changed, so that a version can be selected and copied.
  if (rows.map((row) => row.textContent).join("") !== byId("facts").textContent) {
    byId("facts").replaceChildren(...rows);
  }
}
