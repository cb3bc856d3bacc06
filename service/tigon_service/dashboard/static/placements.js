// What each placement's lists earned.

import { element, remark } from "./dom.js";
import { amount, figure, perHundred, table, whole } from "./figures.js";

const NAMES = new Map([["none", "No placement given"], ["other", "All others"]]);
const HEADINGS = ["Placement", "Lists", "Clicks", "Purchases", "Value", "Clicks per 100 lists", "Value per 100 lists"];

export function placementReport({ results }) {
  if (!results.length) return [remark("No list was shown in this period.")];
  const total = (name) => results.reduce((sum, result) => sum + result[name], 0);
  const row = (result) => [
    [
      element("bdi", {}, NAMES.get(result.placement) ?? result.placement),
      element("small", {}, `model ${result.model_version}`),
    ],
    whole(result.lists),
    whole(result.clicks),
    whole(result.purchases),
    amount(result.value),
    perHundred(result.clicks_per_list),
    perHundred(result.value_per_list),
  ];
  return [
    element(
      "dl",
      { className: "figures" },
      figure("Lists shown", whole(total("lists"))),
      figure("Clicks", whole(total("clicks"))),
      figure("Purchases", whole(total("purchases"))),
      figure("Value", amount(total("value"))),
    ),
    table(HEADINGS, results.map(row)),
    remark("A click or a purchase counts here when your site says which list it came from."),
  ];
}
