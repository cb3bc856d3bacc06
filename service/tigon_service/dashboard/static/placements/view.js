// The Placements view: the stored placements, and the editor for the one that is chosen.

import { fitsInPath, getPlacements } from "../api.js";
import { button, byId, element, note, redraw } from "../dom.js";
import { counted } from "../figures.js";
import { badge } from "../items/labels.js";
import { coalesced } from "../pacing.js";
import { recall, remember } from "../session.js";
import { draftNames } from "./drafts.js";
import { ALL, Editor } from "./editor.js";

/** Return a function that brings the view up to date. */
export function startPlacements() {
  let chosen = recall("placement") ?? ALL;
  let stored = new Map();
  const editor = new Editor({ onEdit: draw, onStored: () => refresh() });

  function row(name) {
    const { revision, campaigns = [] } = stored.get(name) ?? {};
    const facts = [
      name === ALL && "applies to every list",
      revision ? `revision ${revision}` : name !== ALL && "new",
      campaigns.length && counted(campaigns.length, "campaign"),
    ];
    const label = element(
      "span",
      { className: "item" },
      element("bdi", { className: "name" }, name),
      element("span", { className: "detail" }, facts.filter(Boolean).join(" · ")),
    );
    const properties = {
      className: "pick",
      name: `open ${name}`,
      ariaCurrent: name === chosen,
      onclick: () => choose(name),
    };
    const mark = draftNames().includes(name) && badge("unsaved", "orange");
    return element("li", { className: "row" }, button(properties, label, mark));
  }

  function draw() {
    const others = [...stored.keys(), ...draftNames(), chosen].sort();
    redraw(byId("placement-list"), ...[...new Set([ALL, ...others])].map(row));
  }

  function choose(name) {
    remember("placement", (chosen = name));
    draw();
    return editor.open(name);
  }

  const refresh = coalesced(async () => {
    try {
      stored = new Map((await getPlacements()).map((placement) => [placement.name, placement]));
      note(byId("placement-note"), "");
    } catch (error) {
      note(byId("placement-note"), error.message, { failed: true });
    }
    await choose(chosen);
  });

  byId("placement-form").onsubmit = (event) => {
    event.preventDefault();
    const name = byId("placement-name").value.trim();
    const isUsable = name && fitsInPath(name) && !name.includes("/");
    note(
      byId("placement-note"),
      isUsable ? "" : "Choose a name of more than spaces and dots, without a slash.",
      { failed: true },
    );
    if (!isUsable) return;
    byId("placement-form").reset();
    choose(name);
  };
  return refresh;
}
