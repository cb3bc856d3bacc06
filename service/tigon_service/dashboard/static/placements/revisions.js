// A placement's revisions, each in words.

import { moment } from "../dates.js";
import { button, byId, element, redraw } from "../dom.js";
import { badge } from "../items/labels.js";
import { coalesced } from "../pacing.js";
import { rulesIn } from "../rules/sentences.js";
import { period } from "./campaigns.js";

const sentences = async (fields) => (await rulesIn(fields)).map((rule) => rule.sentence);

/** Resolve to a list of all that a revision holds. */
export async function outline({ deleted, rules = {}, campaigns = [], attributes = [] }) {
  const ofCampaign = async (it) =>
    `${it.name}, ${period(it)}: ${(await sentences(it.rules)).join("; ") || "no rules"}`;
  const lines = [
    ...(await sentences(rules)),
    ...(await Promise.all(campaigns.map(ofCampaign))),
    ...(attributes.length ? [`Pages may read ${attributes.join(", ")}`] : []),
  ];
  const shown = deleted ? ["Deleted"] : lines.length ? lines : ["No rules"];
  return element("ul", { className: "outline" }, ...shown.map((line) => element("li", {}, line)));
}

async function row(revision, index) {
  const back = {
    name: `back ${revision.revision}`,
    ariaLabel: `Go back to revision ${revision.revision}`,
    onclick: () => wanted.goBackTo(revision),
  };
  const title = element(
    "p",
    {},
    element("strong", {}, `Revision ${revision.revision} `),
    element("small", {}, moment(revision.saved_at)),
  );
  const action = index ? !revision.deleted && button(back, "Go back…") : badge("current", "green");
  return element("li", {}, element("div", { className: "toolbar" }, title, action), await outline(revision));
}

let wanted;
const draw = coalesced(async () => {
  const rows = await Promise.all(wanted.revisions.map(row));
  redraw(byId("revision-list"), ...rows);
  byId("revisions").hidden = !rows.length;
});

export function showRevisions(revisions, goBackTo) {
  wanted = { revisions, goBackTo };
  return draw();
}
