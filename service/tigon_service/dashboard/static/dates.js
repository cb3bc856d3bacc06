// Dates as the service gives them, and as people read them. A day is one of UTC, as in the service.

export const DAY_MILLISECONDS = 86_400_000;

/** Read a date, an ISO time (in UTC without a zone) or a Unix time. */
export function millisecondsOf(value) {
  const text = String(value)
    .trim()
    .replace(/^(\d{4})(\d\d)(\d\d)$/, "$1-$2-$3")
    .replace(" ", "T");
  if (Number.isFinite(+text)) return +text < 1e11 ? text * 1000 : +text;
  return Date.parse(/T[\d:.]+$/.test(text) ? `${text}Z` : text);
}

/** As a date field holds it. */
export const isoDay = (milliseconds) => new Date(milliseconds).toISOString().slice(0, 10);

const written = (value, options) =>
  new Date(millisecondsOf(value)).toLocaleString("en-GB", {
    dateStyle: "medium",
    timeZone: "UTC",
    ...options,
  });

export const day = (value) => written(value);
export const moment = (value) => `${written(value, { timeStyle: "short" })} UTC`;
