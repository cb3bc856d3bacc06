// Calls to the service. Paths are relative, so that the page works under a proxy's prefix.

import { noteFailedCall } from "./connection.js";
import { askForKey, keyFor } from "./keys.js";
import { errorText } from "./wording.js";

// By these two, the service keeps the page's own requests out of the figures for real traffic.
const OWN_REQUEST = { "X-Tigon-Dashboard": "1" };
export const OWN_PLACEMENT = "tigon-dashboard";
export const TEST_PLACEMENT = "tigon-test-traffic";

const CALL_MILLISECONDS = 15_000;
const SCRAPE_MILLISECONDS = 5000;

class ApiError extends Error {
  constructor({ code, message }, status = 0) {
    super(errorText({ code, message }));
    this.code = code;
    this.isUncertain = status === 0 || status >= 500; // a change may have been made all the same
  }
}

/** Resolve to the answer's text. */
async function send(path, options, milliseconds) {
  let response, text;
  try {
    const signal = AbortSignal.timeout(milliseconds);
    response = await fetch(path, { cache: "no-store", signal, ...options });
    text = await response.text();
  } catch {
    throw new ApiError({ code: "unreachable" });
  }
  if (response.ok) return text;
  const isJson = response.headers.get("Content-Type") === "application/json";
  const fromProxy = { code: "unreachable" };
  throw new ApiError((isJson && JSON.parse(text).error) || fromProxy, response.status);
}

async function call(need, method, path, body, marks = OWN_REQUEST) {
  for (;;) {
    const key = keyFor(need);
    const headers = { "Content-Type": "application/json", ...marks };
    if (key) headers.Authorization = `Bearer ${key}`;
    try {
      const options = { method, headers, body: JSON.stringify(body) };
      return JSON.parse(await send(path, options, CALL_MILLISECONDS));
    } catch (error) {
      if (error.isUncertain) noteFailedCall();
      if (!["unauthorized", "forbidden"].includes(error.code)) throw error;
      if (keyFor(need) === key && !(await askForKey(need))) throw error;
    }
  }
}

function nullIfUnknown(error) {
  if (error.code === "unknown_item") return null;
  throw error;
}

/** A browser resolves these IDs as folders, even when they are percent-encoded. */
export const fitsInPath = (id) => id !== "." && id !== "..";

const itemPath = (id) => `items/${encodeURIComponent(id)}`;
const listFrom = (path) => (request) =>
  call("read", "POST", path, { ...request, placement: OWN_PLACEMENT, include_attributes: true });

export const getMetrics = () => send("metrics", {}, SCRAPE_MILLISECONDS);
export const getModel = () => call("read", "GET", "model");
export const getResults = (days) => call("read", "GET", `results?days=${days}`);
export const getExperiment = () => call("read", "GET", "experiment");
export const recommend = listFrom("recommend");
export const together = listFrom("together");
export const sendTestRequest = (request) =>
  call("read", "POST", "recommend", { ...request, placement: TEST_PLACEMENT }, {});
export const sendEvent = (event) => call("read", "POST", "events", { events: [event] });
export const eraseUser = (id) => call("change", "DELETE", `users/${encodeURIComponent(id)}`);
export const registerItem = (item) => call("change", "POST", "items", { items: [item] });
export const deleteItem = (id) => call("change", "DELETE", itemPath(id)).catch(nullIfUnknown);
export const setHidden = (id, hidden) =>
  call("change", "PATCH", "items", { items: [{ item_id: id, hidden }] });

export async function searchItems(text, limit) {
  return (await call("read", "GET", `items?${new URLSearchParams({ q: text, limit })}`)).items;
}

/** Resolve to null if there is no such item. */
export async function getItem(id) {
  if (fitsInPath(id)) return call("read", "GET", itemPath(id)).catch(nullIfUnknown);
  const [first] = await searchItems(id, 1); // an exact match comes first
  return first?.item_id === id ? first : null;
}
