// Reads the fields of a request as rules, each with a sentence.

import { counted, percent } from "../figures.js";
import { nameOf } from "../items/catalogue.js";
import { spell } from "../items/labels.js";
import { conditionsOf, withCondition, withField } from "./fields.js";

const NAMED_ITEMS = 20;
const OPERATORS = {
  in: "is",
  not: "is not",
  lt: "is below",
  lte: "is at most",
  gt: "is above",
  gte: "is at least",
};
const SETTINGS = {
  k: (count) => `Show ${counted(count, "item")}`,
  diversity: (share) => `Trade ${percent(share)} of relevance for variety`,
  exclude_bought_days: (days) => `Leave out what the user bought in the last ${counted(days, "day")}`,
  max_seen: (count) => `At most ${counted(count, "item")} that the user has seen`,
  exclude_seen: (isOn) => `${isOn ? "Leave out" : "Allow"} items that the user has seen`,
  only_seen: (isOn) => (isOn ? "Only what the user bought and kept" : "Not only what the user bought"),
  candidates: (ids) => `Choose among ${counted(ids.length, "given item")}`,
  new_item_share: ({ min, max }) => `New items fill ${percent(min ?? 0)} to ${percent(max ?? 1)} of the list`,
};

const conditionsIn = (filter) =>
  Object.entries(filter).flatMap(([attribute, wanted]) =>
    Object.entries(conditionsOf(wanted))
      .filter(([, value]) => value !== null)
      .map(([operator, value]) => ({ attribute, operator, value })),
  );

const inWords = ({ attribute, operator, value }) =>
  `${attribute === "_added" ? "the date added" : attribute} ${OPERATORS[operator]} ${[value].flat().join(" or ")}`;

// Each gives pairs: a sentence, and the field's value without that rule.
const READ = {
  filter: (filter) =>
    conditionsIn(filter).map((it) => [
      `Only where ${inWords(it)}`,
      withCondition(filter, it.attribute, it.operator),
    ]),
  boost: (boosts) =>
    boosts.map(({ filter, factor }, index) => [
      `Boost ${factor} times where ${conditionsIn(filter).map(inWords).join(" and ")}`,
      boosts.toSpliced(index, 1),
    ]),
  pin: (pins) =>
    pins.map(async (pin, index) => [
      `Pin ${await nameOf(pin.item_id)} in place ${pin.position}`,
      pins.toSpliced(index, 1),
    ]),
  max_per: (caps) =>
    Object.entries(caps).map(([name, most]) => [
      `At most ${most} with the same ${name}`,
      withField(caps, name),
    ]),
  exclude: (ids) =>
    ids.length > NAMED_ITEMS
      ? [[`Leave out ${counted(ids.length, "given item")}`]]
      : ids.map(async (id, index) => [`Leave out ${await nameOf(id)}`, ids.toSpliced(index, 1)]),
};

/** Resolve to each rule's `sentence`, and the fields `without` it. */
export function rulesIn(fields) {
  const rules = Object.entries(fields).flatMap(([name, value]) => {
    const pairs = READ[name]?.(value) ?? [[SETTINGS[name]?.(value) ?? `${name}: ${spell(value)}`]];
    return pairs.map(async (pair) => {
      const [sentence, rest] = await pair;
      return { sentence, without: withField(fields, name, rest) };
    });
  });
  return Promise.all(rules);
}
