// Repeats the playground's request for a while, so that an idle service has something to show.

import { sendTestRequest } from "../api.js";
import { onRecovery } from "../connection.js";
import { byId, note } from "../dom.js";
import { pause } from "../pacing.js";

const INTERVAL_MILLISECONDS = 50;
const DURATION_MILLISECONDS = 60_000;

export function offerTestTraffic(request) {
  const button = byId("send-traffic");
  const invitation = button.textContent;
  let deadline = 0;

  async function send() {
    deadline = performance.now() + DURATION_MILLISECONDS;
    button.onclick = () => (deadline = 0);
    note(button, "Stop test traffic");
    try {
      while (performance.now() < deadline) {
        await Promise.all([sendTestRequest(request()), pause(INTERVAL_MILLISECONDS)]);
      }
      note(button, invitation);
    } catch {
      note(button, "A request failed: send again", { failed: true });
    }
    button.onclick = send;
  }

  button.onclick = send;
  onRecovery(() => button.matches(".failed") && note(button, invitation));
}
