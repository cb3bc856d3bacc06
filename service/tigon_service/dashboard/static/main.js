// Puts the page together, and keeps the playground on the model being served.

import { findItem, getModel, recommend } from "./api.js";
import { byId, coalesced } from "./dom.js";
import { showFacts } from "./facts.js";
import { Lists } from "./lists.js";
import { watchMetrics } from "./live.js";
import { NewItemForm } from "./new-item.js";
import { startSearch } from "./search.js";
import { offerTestTraffic } from "./test-traffic.js";
import { Timeline } from "./timeline.js";
import { offerUserList } from "./user.js";

const timeline = new Timeline(() => lists.refresh());
const lists = new Lists(timeline);
const search = startSearch((item) => timeline.add(item));
const refresh = () => Promise.all([lists.refresh(), search()]);
const form = new NewItemForm(lists, refresh);
let model = null;

/** The items that the address names as `?item=ID`, or else the most popular one. */
async function firstHistory() {
  const named = new URLSearchParams(location.search).getAll("item");
  const unknown = (id) => ({ item_id: id, attributes: {} }); // the list will say so
  if (named.length) return Promise.all(named.map(async (id) => (await findItem(id)) ?? unknown(id)));
  return (await recommend({ history: [], k: 1, include_attributes: true })).items;
}

const loadModel = coalesced(async () => {
  let problem = null;
  try {
    const served = await getModel();
    const history = model ? [] : await firstHistory();
    model = served;
    for (const part of [timeline, lists, form]) part.useModel(model);
    for (const item of history) timeline.add(item);
    await refresh();
  } catch (error) {
    problem = error.code === "unauthorized" ? "The playground needs a key." : error.message;
  }
  byId("locked-reason").textContent = problem;
  byId("locked").hidden = !problem;
  byId("playground").hidden = byId("send-traffic").disabled = Boolean(problem);
});

byId("unlock").onclick = loadModel;
offerTestTraffic(() => lists.request());
offerUserList(new URLSearchParams(location.search).get("user"));
loadModel();
watchMetrics((scrape) => {
  showFacts(scrape, model);
  const stillServed = scrape.sum("tigon_model_info", ({ version }) => version === model?.version);
  if (!stillServed && !byId("playground").hidden) loadModel();
});
