// Keeps the results and the experiment's report up to date.

import { getExperiment, getResults, getResultsCsv } from "../api.js";
import { byId, element, note, redrawIfChanged } from "../dom.js";
import { coalesced, reporting } from "../pacing.js";
import { recall, remember } from "../session.js";
import { drawDays } from "./days.js";
import { experimentReport } from "./experiment.js";
import { ExperimentControls } from "./experiment-controls.js";
import { overallTotals, placementName, totalsByPlacement, totalsByVersion } from "./totals.js";

const POLL_MILLISECONDS = 5000;

/** Return a function that reads them at once. */
export function watchResults() {
  const choices = { period: "30", "results-placement": "", measure: "clicks", ...recall("results") };
  const asked = () => ({ days: choices.period, placement: choices["results-placement"] });
  const placements = new Set([choices["results-placement"]]);
  const controls = new ExperimentControls(() => refresh());
  let lacksKey = false; // polling would ask for it again and again

  function offerPlacements(found) {
    for (const { placement } of found) placements.add(placement);
    const names = [...new Set(["", ...placements])].sort();
    const option = (value) => element("option", { value }, value ? placementName(value) : "All placements");
    redrawIfChanged(byId("results-placement"), ...names.map(option));
    byId("results-placement").value = choices["results-placement"];
    controls.suggestPlacements(names);
  }

  function showResults(results) {
    offerPlacements(results.placements);
    redrawIfChanged(byId("overall"), ...overallTotals(results));
    redrawIfChanged(byId("placement-report"), totalsByPlacement(results));
    redrawIfChanged(byId("version-report"), totalsByVersion(results));
    drawDays(byId("days"), results.by_day, byId("measure").selectedOptions[0]);
  }

  function showExperiment(report) {
    redrawIfChanged(byId("experiment-report"), ...experimentReport(report));
    controls.show(report);
  }

  /** After a failure, the last figures stay. */
  async function load(asking, show, status) {
    try {
      show(await asking);
      note(status, "");
    } catch (error) {
      lacksKey = error.code === "unauthorized";
      note(status, `Not up to date. ${error.message}`, { failed: true });
    }
  }

  const refresh = coalesced(() => {
    lacksKey = false;
    return Promise.all([
      load(getResults(asked()), showResults, byId("results-note")),
      load(getExperiment(), showExperiment, byId("report-note")),
    ]);
  });

  offerPlacements([]);
  for (const id of Object.keys(choices)) {
    byId(id).value = choices[id];
    byId(id).onchange = () => {
      choices[id] = byId(id).value;
      remember("results", choices);
      refresh();
    };
  }
  byId("download").onclick = () =>
    reporting(byId("results-note"), async () => save(await getResultsCsv(asked())));
  const isWatched = () => !document.hidden && byId("results-view").checkVisibility();
  setInterval(() => isWatched() && !lacksKey && refresh(), POLL_MILLISECONDS);
  return () => Promise.all([refresh(), controls.refresh()]);
}

/** A plain link couldn't send the key. */
function save(blob) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: "results.csv" }).click();
  URL.revokeObjectURL(href);
}
