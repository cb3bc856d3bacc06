"""What a token may ask for, send and see. Whatever isn't named here, it may not."""

import time
from collections.abc import Sequence
from typing import Any

import orjson
from pydantic import TypeAdapter

from tigon_models.errors import RequestError
from tigon_models.kinds import EventKinds, Kind
from tigon_models.query import Recommendation
from tigon_service.api.answers import show_recommendation
from tigon_service.api.bodies import checked
from tigon_service.api.browser.gate import forbidden
from tigon_service.placements.placement import ALL
from tigon_service.placements.rulebook import Rulebook

MAX_BODY_BYTES = 32 * 2**10
MAX_ENTRIES = 50  # lists or events in a call
MAX_K, MAX_OFFSET, MAX_QUANTITY = 100, 1_000, 1_000
ANY_JSON: TypeAdapter[Any] = TypeAdapter(Any)

# A filter, a boost or a cap would tell of hidden attributes, `now` of coming campaigns, and
# `history` of what others are shown.
_LIST_FIELDS = frozenset(
    {"placement", "user_id", "item_id", "item_ids", "k", "offset", "exclude", "context"}
    | {"include_attributes"}
)
_EVENT_FIELDS = frozenset(
    {"user_id", "item_id", "timestamp", "event_type", "quantity", "rating", "context", "event_id"}
    | {"recommendation_id"}
)
_USUAL_KINDS = EventKinds()
_OF_ORDERS = Kind.PURCHASE, Kind.RETURN
_SHOPS_CHOICES = "boosted", "pinned"


def own_request(body: dict[str, Any], user_id: str, rulebook: Rulebook, at: str) -> dict[str, Any]:
    """Return a checked request for a list as the token's user. `at` is its place in a batch."""
    _check_fields(body, _LIST_FIELDS, user_id, at)
    if (name := body.get("placement") or ALL) == ALL or name not in rulebook.placements:
        raise forbidden(f"{at}placement: a token can only ask for a stored placement")
    for field, most in (("k", MAX_K), ("offset", MAX_OFFSET)):
        if (body.get(field) or 0) > most:
            raise forbidden(f"{at}{field}: at most {most} with a token")
    wanted = body.get("include_attributes") is not False and bool(rulebook.attributes(name))
    return body | {"user_id": user_id, "include_attributes": wanted}


def with_user(sent: Any, user_id: str, field: str | None = None) -> Any:
    """Fill in the user before a schema asks for one. `field` names a body's list of entries."""
    if not isinstance(sent, dict):
        return sent
    if field is None:
        return sent | {"user_id": user_id} if sent.get("user_id") is None else sent
    if not isinstance(entries := sent.get(field), list):
        return sent
    if len(entries) > MAX_ENTRIES:
        raise RequestError(f"{field}: at most {MAX_ENTRIES} entries with a token")
    return sent | {field: [with_user(each, user_id) for each in entries]}


def own_events(
    sent: Any, user_id: str, schema: TypeAdapter[Any], readings: Sequence[EventKinds]
) -> dict[str, Any]:
    """Return a checked body of `POST /events`. No served model may read an event as an order's."""
    body, now = with_user(sent, user_id, "events"), int(time.time())
    if isinstance(body, dict) and isinstance(events := body.get("events"), list):
        # A browser's clock can be hours off, so it may leave the time to the service.
        body["events"] = [{"timestamp": now} | it if isinstance(it, dict) else it for it in events]
    own: dict[str, Any] = checked(schema, body, strict=True)
    for index, event in enumerate(own["events"]):
        _check_fields(event, _EVENT_FIELDS, user_id, at := f"events[{index}].")
        if not 0 <= (event.get("quantity") or 0) <= MAX_QUANTITY:
            raise forbidden(f"{at}quantity: from 0 to {MAX_QUANTITY} with a token")
        kinds = [each.of_type(event.get("event_type")) for each in readings]
        if any(it in _OF_ORDERS for it in (*kinds, _USUAL_KINDS.of_type(event.get("event_type")))):
            raise forbidden(f"{at}event_type: a token can't send purchases or returns")
        if Kind.UNKNOWN in kinds:  # a later model may be told that it is a purchase
            raise forbidden(f"{at}event_type: a token can only send the types that Tigon knows")
        if event_id := event.get("event_id"):  # or it could pass a purchase off as a resend
            event["event_id"] = f"page:{event_id}"
    return own


def visible(answer: Recommendation | RequestError, attributes: Sequence[str]) -> dict[str, Any]:
    """Scores, sources, warnings and errors would tell of the shop's rules."""
    if isinstance(answer, RequestError):
        if answer.code == "unknown_item":
            raise answer
        message = "placement: its rules can't be served; ask with a key to see why"
        raise RequestError(message) from answer
    items = []
    for item in answer.items:
        shown: dict[str, Any] = {"item_id": item.item_id}
        if item.attribute_json is not None:
            values = orjson.loads(item.attribute_json)
            shown["attributes"] = {name: values[name] for name in attributes if name in values}
        if reason := item.reason:
            shown["reason"] = {
                "kind": "suggested" if reason.kind in _SHOPS_CHOICES else reason.kind
            }
            if reason.item_id is not None:
                shown["reason"]["item_id"] = reason.item_id
        items.append(shown)
    return {**show_recommendation(answer), "items": items, "unknown_items": [], "warnings": []}


def _check_fields(body: dict[str, Any], allowed: frozenset[str], user_id: str, at: str) -> None:
    for name, value in body.items():
        if name not in allowed and value is not None:
            raise forbidden(f"{at}{name}: a token can't send this field")
    if body.get("user_id") != user_id:
        raise forbidden(f"{at}user_id: a token acts only as its own user; leave this field out")
