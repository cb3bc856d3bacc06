// Calls to the service. Paths are relative, so that the page works under a proxy's prefix.

import { askForKey, keyFor } from "./keys.js";

const TIMEOUT_MILLISECONDS = 15_000;

class ApiError extends Error {
  constructor({ code, message }) {
    super(message);
    this.code = code;
  }
}

async function send(path, options) {
  try {
    const signal = AbortSignal.timeout(TIMEOUT_MILLISECONDS);
    return await fetch(path, { cache: "no-store", signal, ...options });
  } catch {
    throw new ApiError({ code: "unreachable", message: "The service doesn't answer." });
  }
}

async function failure(response) {
  const answer = await response.json().catch(() => null); // a proxy's error may not be JSON
  return new ApiError(answer?.error ?? { message: `The service answered ${response.status}.` });
}

async function call(need, method, path, body) {
  for (;;) {
    const headers = { "Content-Type": "application/json" };
    if (keyFor(need)) headers.Authorization = `Bearer ${keyFor(need)}`;
    const response = await send(path, { method, headers, body: JSON.stringify(body) });
    if (response.ok) return response.json();
    const error = await failure(response);
    const wantsKey = ["unauthorized", "forbidden"].includes(error.code);
    if (!wantsKey || !(await askForKey(need))) throw error;
  }
}

const itemPath = (id) => `items/${encodeURIComponent(id)}`;

export const getModel = () => call("read", "GET", "model");
export const recommend = (request) => call("read", "POST", "recommend", request);
export const registerItem = (item) => call("change", "POST", "items", { items: [item] });
export const deleteItem = (id) => call("change", "DELETE", itemPath(id));
export const sendEvent = (event) => call("read", "POST", "events", { events: [event] });
export const eraseUser = (id) => call("change", "DELETE", `users/${encodeURIComponent(id)}`);

export async function searchItems(text, limit) {
  return (await call("read", "GET", `items?${new URLSearchParams({ q: text, limit })}`)).items;
}

/** A browser resolves these IDs as folders, even when they are percent-encoded. */
export const fitsInPath = (id) => id !== "." && id !== "..";

/** Unlike `getItem`, this counts no error for an ID that is free; but it scans the catalogue. */
export async function findItem(id) {
  const [first] = await searchItems(id, 1); // an exact match comes first
  return first?.item_id === id ? first : null;
}

export const getItem = (id) => (fitsInPath(id) ? call("read", "GET", itemPath(id)) : findItem(id));

export async function getMetrics() {
  const response = await send("metrics");
  if (!response.ok) throw await failure(response);
  return response.text();
}
