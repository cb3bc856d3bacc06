// The report on the running experiment, or else on the last one.

import { day } from "../dates.js";
import { element, remark } from "../dom.js";
import { amount, percent, precise, table, whole } from "../figures.js";
import { badge } from "../items/labels.js";

// By a metric's unit: its factor, its least decimals, and the words after a value and a difference.
const UNITS = {
  amount: [1, 2, " per user", " per user"],
  count: [1, 0, " per user", " per user"],
  share: [100, 0, "% of users", " points"],
};
const VERDICTS = {
  too_early: ["Too early to tell", ""],
  better: ["Higher", "green"],
  worse: ["Lower", "red"],
  no_difference: ["No clear difference", "blue"],
  invalid: ["Not to be trusted", "red"],
};
const OPPOSITES = { better: "worse", worse: "better" };
const TREATMENTS = {
  model: "another model",
  holdout: "no recommendations",
  popular: "bestsellers",
  rules: "other rules",
};

export const whoGetsWhat = ({ share, kind, placement }, verb = "get") =>
  `${percent(share)} of users ${verb} ${TREATMENTS[kind]} ${placement ? `in ${placement}` : "on the whole site"}`;

function status(experiment) {
  const { started_at: start, stopped_at: stop, promoted, replaced_by: third } = experiment;
  let ending = promoted ? "It was promoted." : "Nothing was promoted.";
  if (third) ending = `It ended when model ${third} took over.`;
  const text = stop
    ? `From ${day(start)} to ${day(stop)}, ${whoGetsWhat(experiment, "got")}. ${ending}`
    : `Since ${day(start)}, ${whoGetsWhat(experiment)}.`;
  return element(
    "p",
    { className: "status" },
    stop ? badge("Ended") : badge("Running", "green"),
    element("span", {}, text),
  );
}

/** The same comparison, of the control against the variant. */
const reversed = (metric) => ({
  ...metric,
  control: metric.variant,
  variant: metric.control,
  difference: metric.difference && -metric.difference,
  interval: metric.interval?.map((end) => -end).reverse(),
  verdict: OPPOSITES[metric.verdict] ?? metric.verdict,
});

function metricRow(metric, deciding) {
  const [factor, decimals, afterValue, afterDifference] = UNITS[metric.unit];
  const written = (number, words, signDisplay) =>
    number === null ? "–" : precise(number * factor, decimals, { signDisplay }) + words;
  const change = (number, words = "") => written(number, words, "exceptZero");
  const range = metric.interval && `95% interval: ${metric.interval.map((end) => change(end)).join(" to ")}`;
  return [
    [metric.label, metric.metric === deciding && element("small", {}, "decides the experiment")],
    written(metric.control, afterValue),
    written(metric.variant, afterValue),
    [change(metric.difference, afterDifference), range && element("small", {}, range)],
    badge(...VERDICTS[metric.verdict]),
  ];
}

/** Against a holdout or bestsellers, it shows what the usual lists added, as the summary does. */
function comparison({ experiment, arms, metrics, deciding_metric: deciding }) {
  const isAboutLists = ["holdout", "popular"].includes(experiment.kind);
  const labels = (isAboutLists ? arms.toReversed() : arms).map((arm) => arm.label);
  const rows = (isAboutLists ? metrics.map(reversed) : metrics).map((metric) => metricRow(metric, deciding));
  return table(
    ["Measure", ...labels, isAboutLists ? "Added by the lists" : "Added by the change", "Verdict"],
    rows,
  );
}

const armRow = ({ label, model_version: version, users, outcomes }) => [
  [label, element("small", {}, version)],
  ...[users, outcomes.buyers, outcomes.orders, outcomes.returns, outcomes.clicks].map(whole),
  amount(outcomes.value),
];

export function experimentReport(report) {
  const { experiment, summary, next_step: nextStep, warnings, arms } = report;
  if (!experiment) return [remark("None has been run yet. A holdout shows what your lists earn.")];
  return [
    status(experiment),
    element("p", { className: "summary" }, summary),
    element(
      "p",
      { className: "next-step" },
      element("strong", {}, "What to do next. "),
      nextStep.replaceAll("`", ""),
    ),
    ...warnings.map((warning) => remark(warning, "warning")),
    comparison(report),
    table(["Group", "Users", "Buyers", "Orders", "Returns", "Clicks", "Value"], arms.map(armRow)),
    remark(
      "These count all that the users did since their first request. Value is in your events' currency, less returns.",
    ),
  ];
}
