// The running experiment, or else the last one: its two groups, and how they differ.

import { element, remark } from "./dom.js";
import { amount, changePerHundred, percent, perHundred, table, whole } from "./figures.js";
import { badge } from "./items.js";

const ARMS = { control: "Model before the trial", variant: "Model on trial" };
const RATES = { clicks_per_list: "Clicks", purchases_per_list: "Purchases", value_per_list: "Value" };
const VERDICTS = {
  too_early: ["Too early to tell", ""],
  better: ["Better", "green"],
  worse: ["Worse", "red"],
  no_difference: ["No clear difference", "blue"],
  invalid: ["Not to be trusted", "red"],
};

const day = (seconds) => new Date(seconds * 1000).toLocaleDateString("en-GB", { dateStyle: "long" });

function status({ share, started_at: start, stopped_at: stop, promoted, replaced_by: third }) {
  let ending = promoted ? "The model on trial took over." : "The current model stayed.";
  if (third) ending = `It ended when model ${third} replaced both.`;
  const text = stop
    ? `From ${day(start)} to ${day(stop)}, with ${percent(share)} of users. ${ending}`
    : `Since ${day(start)}, ${percent(share)} of users get the model on trial.`;
  return element("p", { className: "status" }, stop ? badge("Ended") : badge("Running", "green"), text);
}

const armRow = (arm) => [
  [ARMS[arm.arm], element("small", {}, arm.model_version)],
  ...[arm.users, arm.lists, arm.clicks, arm.purchases].map(whole),
  amount(arm.value),
];

function rateRow({ rate, control, variant, difference, interval, verdict, users_needed: needed }) {
  const range = interval && `likely ${interval.map(changePerHundred).join(" to ")}`;
  const wait = verdict === "too_early" && needed && `needs about ${whole(needed)} users`;
  return [
    RATES[rate],
    perHundred(control),
    perHundred(variant),
    [changePerHundred(difference), element("small", {}, range)],
    [badge(...VERDICTS[verdict]), element("small", {}, wait)],
  ];
}

export function experimentReport({ experiment, arms, rates, warnings }) {
  if (!experiment) {
    const command = element("code", {}, "tigon experiment start");
    return [element("p", { className: "note" }, "None has been run. To begin one, use ", command, ".")];
  }
  return [
    status(experiment),
    ...warnings.map((warning) => remark(warning, "warning")),
    table(["Per 100 lists", ARMS.control, ARMS.variant, "Difference", "Verdict"], rates.map(rateRow)),
    remark("The likely range is a 95% interval. The users needed are those that would show a gain of 10%."),
    table(["Group", "Users", "Lists", "Clicks", "Purchases", "Value"], arms.map(armRow)),
  ];
}
