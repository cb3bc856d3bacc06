// Keeps the reports on placements and on the experiment up to date.

import { getExperiment, getResults } from "./api.js";
import { byId, redraw, remark } from "./dom.js";
import { experimentReport } from "./experiment.js";
import { coalesced } from "./pacing.js";
import { placementReport } from "./placements.js";

const POLL_MILLISECONDS = 5000;

/** Return a function that reads them at once. */
export function watchResults() {
  let lacksKey = false; // polling would ask for it again and again

  async function show(node, asking, report) {
    const parts = await asking.then(report, (error) => {
      lacksKey = error.code === "unauthorized";
      return [remark(error.message, "failed")];
    });
    // Left alone when nothing changed, so that figures can be selected and copied.
    if (parts.map((part) => part.textContent).join("") !== node.textContent) redraw(node, ...parts);
  }

  const refresh = coalesced(() => {
    lacksKey = false;
    return Promise.all([
      show(byId("placement-report"), getResults(byId("period").value), placementReport),
      show(byId("experiment-report"), getExperiment(), experimentReport),
    ]);
  });
  const isWatched = () => !document.hidden && byId("results-view").checkVisibility();
  setInterval(() => isWatched() && !lacksKey && refresh(), POLL_MILLISECONDS);
  byId("period").onchange = refresh;
  return refresh;
}
