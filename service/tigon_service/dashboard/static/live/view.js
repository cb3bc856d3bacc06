// The Live view: scrapes /metrics, and shows what changed between scrapes.

import { getMetrics } from "../api.js";
import { drawLines } from "../chart.js";
import { noteAnswer, noteSilence } from "../connection.js";
import { byId, element, note } from "../dom.js";
import { orDash, percent } from "../figures.js";
import { Scrape } from "./metrics.js";
import { pause } from "../pacing.js";

const SCRAPE_MILLISECONDS = 1000;
const SILENCE_MILLISECONDS = 2000;
const WINDOW_SECONDS = 60;
const POINT_SCRAPES = 3; // a point of a chart covers this many, to steady it
const QUANTILES = { p50: 0.5, p95: 0.95, p99: 0.99 };
const STAGES = ["queue", "prepare", "encode", "generate", "search", "rank"];
const WATCHING_ROUTES = ["/metrics", "/healthz", "/readyz", "/", "/dashboard", "/docs", "/openapi.json"];
const AGE_UNITS = Object.entries({ days: 86_400, h: 3600, min: 60, s: 1 });

const isTimed = ({ route, method }) =>
  method === "POST" && byId("timed-routes").value.split(" ").includes(route);
const isTraffic = ({ route }) => !WATCHING_ROUTES.includes(route);
const isError = (labels) => isTraffic(labels) && labels.status >= 400;

const digits = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
const duration = orDash((s) => (s < 1 ? `${digits(s * 1000)} ms` : `${digits(s)} s`));
const stageTime = orDash((s) => `${(s * 1000).toFixed(2)} ms`);
const rate = orDash((value) => value.toLocaleString("en", { maximumFractionDigits: 1 }));
const age = orDash((s) => {
  const [unit, size] = AGE_UNITS.find(([, seconds]) => s >= seconds) ?? AGE_UNITS.at(-1);
  return `${rate(s / size)} ${unit}`;
});

function summarise(change) {
  const latencies = Object.entries(QUANTILES).map(([name, share]) => [
    name,
    change.quantile(share, "tigon_request_duration_seconds", isTimed),
  ]);
  return {
    ...Object.fromEntries(latencies),
    requests: change.sum("tigon_requests_total", isTraffic) / change.seconds,
    errors: change.sum("tigon_requests_total", isError) / change.seconds,
  };
}

function showStages(change) {
  const means = STAGES.map((name) => {
    const total = (part) => change.sum(`tigon_stage_duration_seconds_${part}`, ({ stage }) => stage === name);
    return total("sum") / total("count");
  });
  const longest = Math.max(...means.map((mean) => mean || 0));
  const rows = STAGES.map((name, index) => {
    const bar = element("span", { className: "bar" });
    bar.style.setProperty("--share", means[index] / longest || 0);
    const value = element("dd", {}, bar, stageTime(means[index]));
    return element("div", {}, element("dt", {}, name), value);
  });
  byId("stages").replaceChildren(...rows);
}

function show(scrapes, points) {
  const change = scrapes.at(-1).since(scrapes[0]);
  const summary = summarise(change);
  const events = change.sum("tigon_events_total");
  const figures = {
    p50: duration(summary.p50),
    p95: duration(summary.p95),
    p99: duration(summary.p99),
    "request-rate": rate(summary.requests),
    "error-share": percent(summary.errors / summary.requests),
    "fallback-share": percent(change.sum("tigon_fallbacks_total") / change.sum("tigon_batch_size_sum")),
    "queue-depth": rate(scrapes.at(-1).sum("tigon_queue_depth")),
    "event-rate": rate(events / change.seconds),
    "unknown-share": percent(change.sum("tigon_unknown_item_events_total") / events),
    "counts-lag": age(scrapes.at(-1).sum("tigon_counts_lag_seconds")),
    "model-age": age(scrapes.at(-1).sum("tigon_model_age_seconds")),
  };
  for (const [id, text] of Object.entries(figures)) byId(id).textContent = text;
  showStages(change);
  const summaries = points.map((point) => ({ ...summarise(point.change), seconds: point.seconds }));
  const draw = (id, options) => drawLines(byId(id), summaries, { seconds: WINDOW_SECONDS, ...options });
  draw("latency-chart", { lines: ["p99", "p95", "p50"], least: 0.001, format: duration });
  draw("traffic-chart", { lines: ["errors", "requests"], least: 1, format: rate });
}

function showSilence() {
  noteSilence();
  note(byId("connection"), "These are the last figures, as the service doesn't answer.", { failed: true });
}

/** Scrape for as long as the page is open, and pass each scrape to `onScrape`. */
export async function watchMetrics(onScrape) {
  let [scrapes, points] = [[], []];
  for (; ; await pause(SCRAPE_MILLISECONDS)) {
    if (document.hidden) continue;
    const patience = setTimeout(showSilence, SILENCE_MILLISECONDS);
    let scrape;
    try {
      scrape = Scrape.parse(await getMetrics(), performance.now() / 1000);
    } catch {
      showSilence();
      continue;
    } finally {
      clearTimeout(patience);
    }
    noteAnswer();
    const restarted = scrape.sum("tigon_requests_total") < scrapes.at(-1)?.sum("tigon_requests_total");
    const isRecent = ({ seconds }) => !restarted && scrape.seconds - seconds <= WINDOW_SECONDS;
    scrapes = [...scrapes.filter(isRecent), scrape];
    const change = scrape.since(scrapes.at(-1 - POINT_SCRAPES) ?? scrapes[0]);
    points = [...points.filter(isRecent), { change, seconds: scrape.seconds }];
    show(scrapes, points);
    note(byId("connection"), "The last minute, over all workers.");
    onScrape(scrape);
  }
}
