// Puts the API's errors and warnings, which are written for programs' authors, in plain words.

const ERRORS = {
  unreachable: "The service doesn't answer.",
  unauthorized: "That needs a key.",
  forbidden: "That needs the admin key.",
  cross_origin: "This service has no keys, so it takes that only from localhost or an IP address.",
  unknown_item: "That item is no longer in the catalogue.",
  overloaded: "The service is too busy just now.",
  store_unavailable: "The service can't reach its store just now.",
  unsupported_mode: "This model can't make that kind of list.",
  too_large: "That is too long to send. Shorten it.",
  revision_conflict: "Nothing was changed, as someone else changed this placement meanwhile.",
  invalid_json: "That text has characters that can't be sent.",
};
const FIELDS = {
  item_id: "ID",
  user_id: "User ID",
  item_ids: "Cart",
  attributes: "Text",
  embedding: "Vector",
  max_per: "Limit",
  k: "Number of items",
  now: "Date",
};
// A path's field is the first of its names that says more than where to look.
const FIELD =
  /^(?:(?:items|events|request|rules|campaigns(?=\[\d+\]\.rules))(?:\[\d+\])?\.)*([a-z_]+)(?:[.[][^:]*)?: /;
const ORIGIN = /^placement .*?: (?=[a-z_]+[.[:])/; // of a stored rule
const FOR_PROGRAMMERS = /TIGON_|\/docs|\b(GET|POST|PATCH) \//;

const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** A message has the form "path.to.field: cause; remedy". */
export function plainly(message) {
  const [origin] = message.match(ORIGIN) ?? [];
  if (origin) return `${plainly(message.slice(origin.length))} This is a rule of ${origin.slice(0, -2)}.`;
  const [path = "", field] = message.match(FIELD) ?? [];
  const clauses = message.slice(path.length).split(/; |, or (?=raise)| \((?=TIGON_)/);
  const text = clauses.filter((clause) => !FOR_PROGRAMMERS.test(clause)).join("; ");
  const subject = field ? `${FIELDS[field] ?? field.replaceAll("_", " ")}: ` : "";
  return capital(subject + text.replaceAll("`", "")).replace(/(?<![.?])$/, ".");
}

export function errorText({ code, message }, status) {
  return (
    ERRORS[code] ??
    (status < 500 ? plainly(message) : "Something went wrong in the service. Its log has the cause.")
  );
}
