// Calls to the service. Paths are relative, so that the page works under a proxy's prefix.

import { noteFailedCall } from "./connection.js";
import { askForKey, keyFor } from "./keys.js";
import { errorText } from "./wording.js";

// By these two, the service keeps the page's own requests out of the figures for real traffic.
const OWN_REQUEST = { "X-Tigon-Dashboard": "1" };
const OWN_PLACEMENT = "tigon-dashboard";
const TEST_PLACEMENT = "tigon-test-traffic";

const CALL_MILLISECONDS = 15_000;
const SCRAPE_MILLISECONDS = 5000;

class ApiError extends Error {
  constructor({ code, message }, status = 0) {
    super(errorText({ code, message }, status));
    this.code = code;
    this.isUncertain = status === 0 || status >= 500; // a change may have been made all the same
  }
}

/** Resolve to the answer's body, as a blob. */
async function send(path, options, milliseconds) {
  let response, body;
  try {
    const signal = AbortSignal.timeout(milliseconds);
    response = await fetch(path, { cache: "no-store", signal, ...options });
    body = await response.blob();
  } catch {
    throw new ApiError({ code: "unreachable" });
  }
  if (response.ok) return body;
  const isJson = response.headers.get("Content-Type") === "application/json";
  const fromProxy = { code: "unreachable" };
  throw new ApiError((isJson && JSON.parse(await body.text()).error) || fromProxy, response.status);
}

async function callForBlob(need, method, path, body, marks = OWN_REQUEST) {
  for (;;) {
    const key = keyFor(need);
    const headers = { "Content-Type": "application/json", ...marks };
    if (key) headers.Authorization = `Bearer ${key}`;
    try {
      const options = { method, headers, body: JSON.stringify(body) };
      return await send(path, options, CALL_MILLISECONDS);
    } catch (error) {
      if (error.isUncertain) noteFailedCall();
      if (!["unauthorized", "forbidden"].includes(error.code)) throw error;
      if (keyFor(need) === key && !(await askForKey(need))) throw error;
    }
  }
}

const call = async (...request) => JSON.parse(await (await callForBlob(...request)).text());

function nullIfUnknown(error) {
  if (["unknown_item", "unknown_placement"].includes(error.code)) return null;
  throw error;
}

/** A browser resolves these IDs as folders, even when they are percent-encoded. */
export const fitsInPath = (id) => id !== "." && id !== "..";

const pathIn = (folder) => (name) => `${folder}/${encodeURIComponent(name)}`;
const [itemPath, userPath, placementPath] = ["items", "users", "placements"].map(pathIn);
const query = (fields) => new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
const listFrom = (path) => (request) =>
  call("read", "POST", path, {
    ...request,
    placement: OWN_PLACEMENT,
    shown: false,
    include_attributes: true,
  });

export const getMetrics = async () => (await send("metrics", {}, SCRAPE_MILLISECONDS)).text();
export const getModel = () => call("read", "GET", "model");
export const recommend = listFrom("recommend");
export const together = listFrom("together");
export const sendTestRequest = (request) =>
  call("read", "POST", "recommend", { ...request, placement: TEST_PLACEMENT }, {});

/** Each event quotes a list of the dashboard's, which keeps it out of results and experiments. */
export async function sendEvents(events, listId) {
  listId ??= (await recommend({ history: [], k: 1 })).recommendation_id;
  return call("read", "POST", "events", {
    events: events.map((event) => ({ ...event, recommendation_id: listId })),
  });
}
export const mergeUser = (id, visitorId) =>
  call("read", "POST", `${userPath(id)}/merge`, { from: visitorId });
export const eraseUser = (id) => call("change", "DELETE", userPath(id));

export const getResults = (asked) => call("read", "GET", `results?${query(asked)}`);
export const getResultsCsv = (asked) => callForBlob("read", "GET", `results.csv?${query(asked)}`);
export const getExperiment = () => call("read", "GET", "experiment");
export const getVersions = async () => (await call("read", "GET", "experiment/versions")).versions;
export const startExperiment = (body) => call("change", "POST", "experiment", body);
export const stopExperiment = (body) => call("change", "POST", "experiment/stop", body);

export const getPlacements = async () => (await call("read", "GET", "placements")).placements;
export const getRevisions = async (name) =>
  (await call("read", "GET", `${placementPath(name)}/revisions`).catch(nullIfUnknown))?.revisions ?? [];
export const savePlacement = (name, body) => call("change", "PUT", placementPath(name), body);
export const deletePlacement = (name, revision) =>
  call("change", "DELETE", `${placementPath(name)}?revision=${revision}`);
export function previewPlacement(name, { rules, campaigns }, request) {
  const body = { rules, campaigns, request: { ...request, explain: true, include_attributes: true } };
  return call("read", "POST", `${placementPath(name)}/preview`, body);
}

export const registerItem = (item) => call("change", "POST", "items", { items: [item] });
export const deleteItem = (id) => call("change", "DELETE", itemPath(id)).catch(nullIfUnknown);
export const setHidden = (id, hidden) =>
  call("change", "PATCH", "items", { items: [{ item_id: id, hidden }] });

/** With `hidden`, only hidden items are found. */
export async function searchItems(text, limit, hidden = false) {
  return (await call("read", "GET", `items?${query({ q: text, limit, hidden })}`)).items;
}

/** Resolve to null if there is no such item. */
export async function getItem(id) {
  if (fitsInPath(id)) return call("read", "GET", itemPath(id)).catch(nullIfUnknown);
  const [first] = await searchItems(id, 1); // an exact match comes first
  return first?.item_id === id ? first : null;
}
