// Which model is being served, and how.

import { byId, redrawIfChanged } from "../dom.js";
import { figure, whole } from "../figures.js";

function show(node, facts) {
  const rows = Object.entries(facts)
    .filter(([, value]) => value)
    .map(([name, value]) => figure(name, value));
  redrawIfChanged(node, ...rows);
}

/** The metrics need no key, so most facts show before `model` is known. */
export function showFacts(scrape, model) {
  const served = scrape.select("tigon_model_info").map((sample) => sample.labels);
  const count = (name) => whole(scrape.sum(name));
  show(byId("facts"), {
    Model: served.map(({ version }) => version).join(", "),
    Items: count("tigon_items"),
  });
  show(byId("serving"), {
    Recipe: [...new Set(served.map(({ recipe }) => recipe))].join(", "),
    Engine: model && `${model.engine} on ${model.device}`,
    "Items not trained on": count("tigon_cold_items"),
    Workers: count("tigon_workers"),
  });
}
