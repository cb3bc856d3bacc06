// Keeps calls to the service from piling up, and says what came of one.

import { note } from "./dom.js";

export const SPREAD_MILLISECONDS = 1000; // every worker has a change by then

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Run `work` one call at a time: however many calls come meanwhile, it runs once more. */
export function coalesced(work) {
  let running = null;
  let wanted = false;
  async function run() {
    while (wanted) {
      wanted = false;
      await work();
    }
  }
  return () => {
    wanted = true;
    return (running ??= run().finally(() => (running = null)));
  };
}

/** Run `work` with `panel` marked as busy, unless it is busy already. */
export async function unlessBusy(panel, work) {
  if (panel.ariaBusy === "true") return;
  panel.ariaBusy = true;
  try {
    await work();
  } finally {
    panel.ariaBusy = false;
  }
}

/** Show in `node` the text that `work` resolves to, or why it failed. `work` must be safe to repeat. */
export async function reporting(node, work) {
  try {
    note(node, (await work()) ?? "");
  } catch (error) {
    note(node, error.isUncertain ? `${error.message} It is safe to try again.` : error.message, {
      failed: true,
    });
  }
}
