// Puts the page together, and keeps the view in sight on the model being served.

import { getModel } from "./api.js";
import { onRecovery } from "./connection.js";
import { byId, ignoreRepeatedPresses } from "./dom.js";
import { forgetItems, onCatalogueChange } from "./items/catalogue.js";
import { startSearch } from "./items/search.js";
import { showFacts } from "./live/facts.js";
import { offerTestTraffic } from "./live/test-traffic.js";
import { watchMetrics } from "./live/view.js";
import { coalesced } from "./pacing.js";
import { startPlacements } from "./placements/view.js";
import { Lists } from "./playground/lists.js";
import { NewItemForm } from "./playground/new-item.js";
import { Timeline } from "./playground/timeline.js";
import { watchResults } from "./results/view.js";
import { startShop } from "./shop/view.js";
import { currentView, showViews } from "./views.js";

const timeline = new Timeline(() => lists.refresh());
const lists = new Lists(timeline);
const form = new NewItemForm(lists);
const search = startSearch(byId("catalogue-search"), (item) => timeline.add(item), { browses: true });
const REFRESH = {
  shop: startShop(),
  placements: startPlacements(),
  results: watchResults(),
  playground: () => Promise.all([lists.refresh(), search()]),
};
let model = null;
let lacksKey = false;

const refresh = () => model && REFRESH[currentView()]?.();

const loadModel = coalesced(async () => {
  let problem = null;
  try {
    const served = await getModel();
    forgetItems();
    if (!model) await timeline.start();
    model = served;
    for (const part of [timeline, lists, form]) part.useModel(model);
  } catch (error) {
    if (error.isUncertain && model) return; // this runs again once the service is back
    problem = error;
  }
  lacksKey = problem?.code === "unauthorized";
  byId("locked-reason").textContent = lacksKey ? "All but the Live view needs a key." : problem?.message;
  byId("locked").hidden = !problem || problem.code === "unreachable";
  byId("send-traffic").disabled = Boolean(problem);
  document.body.classList.toggle("has-model", !problem);
  if (!problem) await refresh();
});

byId("unlock").onclick = loadModel;
ignoreRepeatedPresses();
showViews(refresh);
onCatalogueChange(refresh);
onRecovery(() => lacksKey || loadModel());
offerTestTraffic(() => lists.request());
loadModel();
watchMetrics((scrape) => {
  showFacts(scrape, model);
  const stillServed = scrape.sum("tigon_model_info", ({ version }) => version === model?.version);
  if (model && !stillServed && !lacksKey) loadModel();
});
