// Whether the service answers, and catching up once it does again.

import { byId } from "./dom.js";

const catchingUp = [];
let lastHeard = null;
let missedSomething = false;

/** Call `catchUp` when the service answers, after an outage or a call that it failed. */
export const onRecovery = (catchUp) => catchingUp.push(catchUp);

export const noteFailedCall = () => (missedSomething = true);

export function noteSilence() {
  missedSomething = true;
  if (!byId("outage").hidden) return;
  const age = lastHeard ? ` What you see is from ${lastHeard.toLocaleTimeString("en-GB")}.` : "";
  byId("outage").textContent = `The service doesn't answer.${age} Trying again…`;
  byId("outage").hidden = false;
}

export function noteAnswer() {
  lastHeard = new Date();
  byId("outage").hidden = true;
  if (!missedSomething) return;
  missedSomething = false;
  for (const catchUp of catchingUp) catchUp();
}
