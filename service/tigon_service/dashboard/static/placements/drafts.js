// Unsaved changes, by placement. A draft has its `content`, and the `revision` that it began from.

import { recall, remember } from "../session.js";

const drafts = new Map(recall("placement-drafts"));

export const draftNames = () => [...drafts.keys()];
export const draftOf = (name) => drafts.get(name);

/** Without a draft, the placement has no unsaved changes. */
export function keepDraft(name, draft) {
  if (draft) drafts.set(name, draft);
  else drafts.delete(name);
  remember("placement-drafts", [...drafts]);
}

const sortKeys = (_, value) =>
  value?.constructor === Object
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
    : value;

/** The service gives fields back in an order of its own. */
export const isSame = (a, b) => JSON.stringify(a, sortKeys) === JSON.stringify(b, sortKeys);

/** What can be edited of a revision. No revision has nothing. */
export const contentOf = ({ rules = {}, campaigns = [], attributes = [] } = {}) => ({
  rules,
  campaigns,
  attributes,
});
