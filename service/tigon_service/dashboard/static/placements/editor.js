// Edits one placement. A change is a draft until it is saved, and a save never hides another's.

import { deletePlacement, getRevisions, savePlacement } from "../api.js";
import { moment } from "../dates.js";
import { confirmed } from "../dialogs.js";
import { byId, note, redraw } from "../dom.js";
import { warningNotes } from "../items/reasons.js";
import { reporting, unlessBusy } from "../pacing.js";
import { RuleList } from "../rules/list.js";
import { Campaigns } from "./campaigns.js";
import { contentOf, draftOf, isSame, keepDraft } from "./drafts.js";
import { Preview } from "./preview.js";
import { outline, showRevisions } from "./revisions.js";
import { showVisibleAttributes } from "./visible-attributes.js";

export const ALL = "all";

export class Editor {
  #name = null;
  #revisions = []; // newest first
  #openings = 0;
  #drawn = null; // what the controls hold
  #rules = new RuleList((rules) => this.#edit({ rules }));
  #campaigns = new Campaigns((campaigns) => this.#edit({ campaigns }));
  #preview = new Preview();
  #listeners;

  constructor(listeners) {
    this.#listeners = listeners;
    byId("placement-rules").append(this.#rules.node);
    byId("save").onclick = () => this.#attempt(() => this.#save());
    byId("save-anyway").onclick = () => this.#attempt(() => this.#save(this.#revision));
    byId("discard").onclick = byId("take-theirs").onclick = () => this.#attempt(() => this.#discard());
    byId("delete-placement").onclick = () => this.#attempt(() => this.#delete());
  }

  async open(name) {
    const opening = ++this.#openings;
    if (name !== this.#name) byId("editor").inert = true;
    const revisions = await getRevisions(name).catch((error) => {
      note(byId("editor-note"), error.message, { failed: true });
    });
    if (!revisions || opening !== this.#openings) return;
    if (name !== this.#name) {
      note(byId("editor-note"), "");
      redraw(byId("editor-warnings"));
    }
    [this.#name, this.#revisions] = [name, revisions];
    // So a save whose answer was lost is no conflict.
    if (isSame(draftOf(name)?.content, contentOf(this.#stored))) keepDraft(name, null);
    this.#draw();
    byId("editor").inert = false;
  }

  get #stored() {
    return this.#revisions[0]?.deleted ? undefined : this.#revisions[0];
  }

  get #revision() {
    return this.#stored?.revision ?? 0;
  }

  get #content() {
    return draftOf(this.#name)?.content ?? contentOf(this.#stored);
  }

  #edit(change) {
    const content = { ...this.#content, ...change };
    const revision = draftOf(this.#name)?.revision ?? this.#revision;
    keepDraft(this.#name, !isSame(content, contentOf(this.#stored)) && { content, revision });
    this.#drawn = [this.#name, content];
    note(byId("editor-note"), "");
    this.#showState();
  }

  #draw() {
    // Left alone if they are the same, so that the caret stays where it is.
    if (!isSame(this.#drawn, [this.#name, this.#content])) {
      const { rules, campaigns, attributes } = this.#content;
      this.#drawn = [this.#name, this.#content];
      this.#rules.show(rules);
      this.#campaigns.show(campaigns);
      showVisibleAttributes(attributes, (chosen) => this.#edit({ attributes: chosen }));
    }
    showRevisions(this.#revisions, (revision) => this.#attempt(() => this.#goBackTo(revision)));
    this.#showState();
  }

  async #showState() {
    const [draft, stored] = [draftOf(this.#name), this.#stored];
    const hasConflict = Boolean(draft) && draft.revision !== this.#revision;
    byId("editor-name").textContent = this.#name;
    byId("editor-state").textContent = stored
      ? `revision ${stored.revision}, saved ${moment(stored.saved_at)}`
      : "not stored yet";
    byId("unsaved").hidden = byId("discard").hidden = !draft;
    byId("save").disabled = hasConflict || (!draft && Boolean(stored));
    byId("delete-placement").hidden = !stored;
    byId("conflict").hidden = !hasConflict;
    this.#preview.show(this.#name, this.#content);
    this.#listeners.onEdit();
    if (hasConflict) redraw(byId("their-revision"), await outline(this.#revisions[0] ?? { deleted: true }));
  }

  #attempt(step) {
    return unlessBusy(byId("editor"), () => reporting(byId("editor-note"), step));
  }

  /** Whatever comes of `change`, the editor then shows what is stored. */
  async #store(change) {
    const [name, draft] = [this.#name, draftOf(this.#name)];
    try {
      const answer = await change(name);
      const latest = draftOf(name); // the user may have gone on editing
      keepDraft(name, latest !== draft && latest && { ...latest, revision: answer.revision });
      redraw(byId("editor-warnings"), ...(await warningNotes(answer.warnings ?? [])));
      return answer;
    } finally {
      await this.#listeners.onStored();
    }
  }

  async #save(revision = draftOf(this.#name)?.revision ?? this.#revision) {
    if (!byId("campaigns").reportValidity()) return;
    const saved = await this.#store((name) => savePlacement(name, { ...this.#content, revision }));
    return `Saved as revision ${saved.revision}. Your site has it within a second.`;
  }

  async #goBackTo(earlier) {
    const loss = draftOf(this.#name) ? " Your unsaved changes are dropped." : "";
    const text = `Its rules and campaigns are saved again as a new revision, and apply at once.${loss}`;
    if (!(await confirmed({ title: `Go back to revision ${earlier.revision}?`, text, action: "Go back" })))
      return;
    const saved = await this.#store((name) =>
      savePlacement(name, { ...contentOf(earlier), revision: this.#revision }),
    );
    return `Went back to revision ${earlier.revision}, which is now revision ${saved.revision}.`;
  }

  async #discard() {
    const text = "The editor goes back to what is stored.";
    if (!(await confirmed({ title: "Discard your changes?", text, action: "Discard them" }))) return;
    keepDraft(this.#name, null);
    this.#draw();
    return "Your changes are discarded.";
  }

  async #delete() {
    const text = "Its rules and campaigns stop at once. Its revisions are kept, so you can go back to one.";
    if (!(await confirmed({ title: `Delete ${this.#name}?`, text, action: "Delete it" }))) return;
    await this.#store((name) => deletePlacement(name, this.#revision));
    return "Deleted.";
  }
}
