// Why a list has an item, and what was amiss with its rules.

import { element, remark } from "../dom.js";
import { plainly } from "../wording.js";
import { nameOf } from "./catalogue.js";
import { badge } from "./labels.js";

// A reason's words, its tone, and the words where one item is its cause.
const REASONS = {
  bought_before: ["Bought before", "orange"],
  seen_before: ["Seen before", "orange"],
  often_with: ["Goes with these", "blue", "Often with"],
  like: ["Fits their taste", "violet", "Like"],
  trending: ["Trending", "green"],
  popular: ["Popular", ""],
  new: ["New", "green"],
  suggested: ["Suggested", ""],
  boosted: ["Boosted", "solid"],
  pinned: ["Pinned", "solid"],
};
const LEFT_OUT = /(?<=: )['"](.+)['"](?= is left out)/;

/** Resolve to its `words`, their `tone`, and the name of the item that is its `cause`, if one is. */
export async function reasonOf({ reason }) {
  const [words, tone, beforeCause] = REASONS[reason.kind] ?? [reason.kind];
  if (!beforeCause || !reason.item_id) return { words, tone };
  return { words: beforeCause, tone, cause: await nameOf(reason.item_id) };
}

export async function reasonBadge(item) {
  const { words, tone, cause } = await reasonOf(item);
  return [badge(words, tone), cause && element("bdi", {}, cause)];
}

export function warningNotes(warnings) {
  async function noteOn(warning) {
    const [quoted, id] = warning.match(LEFT_OUT) ?? [];
    const name = id && (await nameOf(id));
    const text = plainly(warning);
    return remark(id ? text.replace(quoted, () => name) : text, "warning");
  }
  return Promise.all(warnings.map(noteOn));
}
