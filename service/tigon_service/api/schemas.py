"""The bodies that routes accept. The same types check requests and make the OpenAPI spec."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, Literal, NotRequired

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    WithJsonSchema,
    with_config,
)
from typing_extensions import TypedDict

from tigon_models.query import MAX_AMOUNT, Mode
from tigon_models.timestamps import parse_timestamp
from tigon_service.settings import RequestLimits

_CLOSED = ConfigDict(extra="forbid")
_OPEN = ConfigDict(extra="allow")
_TIME_FORMS = "Unix seconds, Unix milliseconds or ISO 8601 (UTC if it has no zone)."
_TIME_SCHEMA = {"anyOf": [{"type": "string"}, {"type": "number", "minimum": 0}]}
_FILTER = (
    'All must hold: `{"brand": ["A", "B"], "in_stock": true, "price": {"lte": 20}}`; also `lt`, '
    "`gt`, `gte` and `not`. A list or a category path matches on any element."
)
_EVENT_TYPE = "By default a purchase if there is an `order_id` or a `value`, and else a view."
# How many levels of a body lie above a filter or an item, in the deepest route that takes one.
_LEVELS_ABOVE_FILTER = 3
_LEVELS_ABOVE_ITEM = 2
MAX_PLACEMENT_LENGTH = 64
MAX_CONTEXT_FIELDS = 8
MAX_CONTEXT_LENGTH = 64  # of a name, and of a value

Share = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]
Amount = Annotated[float, Field(ge=-MAX_AMOUNT, le=MAX_AMOUNT, allow_inf_nan=False)]
Timestamp = Annotated[
    int,
    PlainValidator(parse_timestamp),
    WithJsonSchema({**_TIME_SCHEMA, "description": _TIME_FORMS}),
]


def _parse_now(value: object) -> int | Literal["unknown"]:
    return "unknown" if value == "unknown" else parse_timestamp(value)


Now = Annotated[int | str, PlainValidator(_parse_now), WithJsonSchema(_TIME_SCHEMA)]


def _empty_list_as_object(value: object) -> object:
    return {} if type(value) is list and not value else value


# PHP, Lua and Perl can't tell an empty object from an empty list.
Object = BeforeValidator(_empty_list_as_object)


def _parse_context(fields: object) -> dict[str, str] | None:
    """A null or empty value is not given, and an integer means its decimal string."""
    if fields is None or fields == []:
        return None
    if not isinstance(fields, dict):
        raise ValueError('must be an object of short strings, such as {"country": "DE"}')
    if len(fields) > MAX_CONTEXT_FIELDS:
        raise PastLimit(f"at most {MAX_CONTEXT_FIELDS} fields; send fewer")
    given = {n: str(v) if type(v) is int else v for n, v in fields.items() if v not in (None, "")}
    for name, value in given.items():
        if not all(type(it) is str and 0 < len(it) <= MAX_CONTEXT_LENGTH for it in (name, value)):
            raise ValueError(
                f"{str(name)[:MAX_CONTEXT_LENGTH]!r} and its value must be strings of 1 to "
                f"{MAX_CONTEXT_LENGTH} characters"
            )
    return given or None


_CONTEXT_SCHEMA = {
    "type": ["object", "null"],
    "maxProperties": MAX_CONTEXT_FIELDS,
    "propertyNames": {"minLength": 1, "maxLength": MAX_CONTEXT_LENGTH},
    "additionalProperties": {
        "type": ["string", "integer", "null"],
        "maxLength": MAX_CONTEXT_LENGTH,
    },
    "description": 'Where the event happened, such as `{"country": "DE"}`.',
}
Context = Annotated[
    dict[str, str] | None, PlainValidator(_parse_context), WithJsonSchema(_CONTEXT_SCHEMA)
]


def check_json(value: Any, depth: int, path: str = "") -> Any:
    """Refuse what a lenient parser lets in and JSON can't carry out, and deep nesting."""
    subject = f"{path[:80]} " if path else ""
    if isinstance(value, dict | list):
        if depth == 0:
            raise ValueError(f"{subject}is nested too deep; flatten it, or raise TIGON_MAX_DEPTH")
        for key, member in value.items() if isinstance(value, dict) else enumerate(value):
            if not isinstance(member, str):
                check_json(member, depth - 1, path or str(key))
    elif isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{subject}must be a finite number, not NaN or infinity")
    elif isinstance(value, int) and not -(2**63) <= value < 2**63:
        raise ValueError(f"{subject}must fit in 64 bits; send it as a string")
    return value


def _has_more_values(value: Any, most: int) -> bool:
    """Count a JSON value's scalars and empty parts, stopping as soon as there are too many."""
    waiting, count = [value], 1
    while waiting and count <= most:
        if isinstance(value := waiting.pop(), dict | list) and value:
            count += len(value) - 1
            if count <= most:
                waiting += value.values() if isinstance(value, dict) else value
    return count > most


def _check_filter(conditions: dict[str, Any], limits: RequestLimits) -> dict[str, Any]:
    if len(conditions) > limits.max_conditions:
        raise PastLimit(
            f"at most {limits.max_conditions} conditions; use fewer, or raise TIGON_MAX_CONDITIONS"
        )
    if _has_more_values(conditions, limits.max_filter_values):
        raise PastLimit(
            f"names more than {limits.max_filter_values} values; use fewer, "
            "or raise TIGON_MAX_FILTER_VALUES"
        )
    check_json(conditions, limits.max_depth - _LEVELS_ABOVE_FILTER)
    return conditions


def _check_item(item: dict[str, Any], limits: RequestLimits) -> dict[str, Any]:
    attributes = {key: value for key, value in item.items() if key != "embedding"}
    if _has_more_values(attributes, limits.max_item_bytes):
        raise PastLimit(
            f"has over {limits.max_item_bytes} bytes; send less, or raise TIGON_MAX_ITEM_BYTES"
        )
    check_json(attributes, limits.max_depth - _LEVELS_ABOVE_ITEM)
    return item


def _check_shares(shares: dict[str, float]) -> dict[str, float]:
    if shares.get("min", 0) > shares.get("max", 1):
        raise ValueError("min must not exceed max")
    return shares


def _check_subject(request: dict[str, Any]) -> dict[str, Any]:
    if request.get("history") is None and request.get("user_id") is None:
        raise RequiredField("history", "required, unless there is a user_id")
    return request


class PastLimit(ValueError):
    """Too much of something."""


class RequiredField(ValueError):
    """A missing field that only a check of the whole object notices."""


@with_config(_CLOSED)
class NewItemShare(TypedDict, total=False):
    """Bounds on the share of cold items in the list."""

    min: Share
    max: Share


@dataclass(frozen=True)
class Schemas:
    recommend: TypeAdapter[Any]
    batch: TypeAdapter[Any]
    similar: TypeAdapter[Any]
    together: TypeAdapter[Any]
    items: TypeAdapter[Any]
    item_patch: TypeAdapter[Any]
    events: TypeAdapter[Any]
    merge: TypeAdapter[Any]
    user: TypeAdapter[Any]


def build_schemas(limits: RequestLimits) -> Schemas:
    """The limits are settings, so the types that carry them are made here."""
    longest = limits.max_id_length

    def parse_id(value: object) -> str:
        text = str(value) if type(value) is int else value
        if type(text) is not str or not 0 < len(text) <= longest:
            raise ValueError(
                f"must be an integer, or a string of 1 to {longest} characters "
                "(TIGON_MAX_ID_LENGTH)"
            )
        return text

    def parse_label(value: object) -> str | None:
        return None if value is None or (type(value) is str and not value) else parse_id(value)

    def at_most(count: int, description: str) -> Any:
        return Field(max_length=count, fail_fast=True, description=description)

    id_forms = [{"type": "string", "minLength": 1, "maxLength": longest}, {"type": "integer"}]
    ItemId = Annotated[str, PlainValidator(parse_id), WithJsonSchema({"anyOf": id_forms})]
    label_forms = [{"type": "string", "maxLength": longest}, {"type": "integer"}, {"type": "null"}]
    Label = Annotated[
        str | None, PlainValidator(parse_label), WithJsonSchema({"anyOf": label_forms})
    ]
    Filter = Annotated[dict[str, Any], AfterValidator(partial(_check_filter, limits=limits))]
    check_item = AfterValidator(partial(_check_item, limits=limits))
    Ids = Annotated[list[ItemId], at_most(limits.max_ids, "Item IDs.")]

    @with_config(_CLOSED)
    class Event(TypedDict):
        item_id: ItemId
        timestamp: Timestamp
        event_type: NotRequired[Annotated[Label, Field(description=_EVENT_TYPE)]]
        quantity: NotRequired[Annotated[Amount | None, Field(description="Negative for a return.")]]
        value: NotRequired[Annotated[Amount | None, Field(description="The line's total.")]]
        order_id: NotRequired[Annotated[Label, Field(description="Events with one are a basket.")]]
        rating: NotRequired[Annotated[Amount | None, Field(description="On the log's scale.")]]
        context: NotRequired[Context]
        event_id: NotRequired[Annotated[Label, Field(description="Equal only in a resend.")]]

    @with_config(_CLOSED)
    class SentEvent(Event):
        user_id: NotRequired[
            Annotated[Label, Field(description="Without one, it counts for trends and its order.")]
        ]
        recommendation_id: NotRequired[
            Annotated[Label, Field(description="The list it came from.")]
        ]

    @with_config(_CLOSED)
    class EventsRequest(TypedDict):
        events: Annotated[list[SentEvent], at_most(limits.max_events, "All or nothing.")]

    MergeRequest = with_config(_CLOSED)(TypedDict("MergeRequest", {"from": ItemId}))  # type: ignore[operator]

    class UserName(TypedDict):
        user_id: ItemId

    @with_config(_CLOSED)
    class Boost(TypedDict):
        filter: Filter
        factor: Annotated[
            float, Field(gt=0, allow_inf_nan=False, description="Multiplies matching items' odds.")
        ]

    @with_config(_CLOSED)
    class Pin(TypedDict):
        item_id: ItemId
        position: Annotated[int, Field(ge=1, description="In the whole list, from 1.")]

    class Selection(TypedDict, total=False):
        k: Annotated[int, Field(10, ge=1, le=limits.max_k, description="How many items.")]
        exclude: Annotated[Ids | None, Field(description="Never return these.")]
        candidates: Annotated[Ids | None, Field(description="Rank only these.")]
        offset: Annotated[
            int, Field(0, ge=0, le=limits.max_offset, description="Skip so many items of the list.")
        ]
        filter: Annotated[Filter | None, Field(description=_FILTER)]
        boost: Annotated[list[Boost], at_most(limits.max_boosts, "Factors multiply.")] | None
        pin: Annotated[list[Pin], at_most(limits.max_pins, "Items at fixed places.")] | None
        max_per: (
            Annotated[
                dict[str, Annotated[int, Field(ge=1)]],
                Field(max_length=limits.max_conditions),
                Field(description='`{"brand": 2}`: at most so many items with one value.'),
            ]
            | None
        )
        explain: Annotated[bool, Field(False, description="Give each item's reason.")]
        new_item_share: Annotated[NewItemShare, AfterValidator(_check_shares)] | None
        diversity: Annotated[Share, Field(0.0, description="Trades relevance for variety.")]
        include_attributes: Annotated[bool, Field(False, description="Return attributes too.")]
        placement: Annotated[
            Annotated[str, Field(min_length=1, max_length=MAX_PLACEMENT_LENGTH)] | None,
            Field(description="Where the list is shown, such as `home` or `cart`, for metrics."),
        ]

    @with_config(_CLOSED)
    class RecommendRequest(Selection, total=False):
        """Needs `history`, `user_id` or both."""

        user_id: Annotated[ItemId | None, Field(description="Use this user's stored events too.")]
        history: (
            Annotated[list[Event], at_most(limits.max_history, "In any order; repeats count.")]
            | None
        )
        now: Annotated[
            Now | None,
            Field(description='When the list is shown: by default now. `"unknown"` withholds it.'),
        ]
        predict: Annotated[
            Label, Field(description="Rank for the next event of this type. By default, of any.")
        ]
        mode: Annotated[Mode | None, Field(description="By default the model's best.")]
        beam: Annotated[
            Annotated[int, Field(ge=1, le=limits.max_beam)] | None,
            Field(description="How many candidates to generate. By default the model's."),
        ]
        exclude_seen: Annotated[
            bool | None, Field(description="Leave out the history's items. By default the model's.")
        ]
        only_seen: Annotated[bool, Field(False, description="Buy again: only the history's items.")]

    Checked = Annotated[RecommendRequest, AfterValidator(_check_subject)]

    @with_config(_CLOSED)
    class BatchRequest(TypedDict):
        requests: Annotated[list[Checked], at_most(limits.max_batch_requests, "Answered in order.")]

    @with_config(_CLOSED)
    class SimilarRequest(Selection):
        item_id: ItemId

    @with_config(_CLOSED)
    class TogetherRequest(Selection):
        item_ids: Annotated[
            list[ItemId],
            at_most(limits.max_ids, "A product, or a cart's items."),
            Field(min_length=1),
        ]

    class ItemFields(TypedDict, total=False):
        hidden: Annotated[bool, Field(description="Never recommended, but counts in a history.")]
        embedding: Annotated[
            list[Annotated[float, Field(allow_inf_nan=False)]] | None,
            Field(fail_fast=True, description="For a model that was trained on given vectors."),
        ]

    @with_config(_OPEN)
    class ItemPatch(ItemFields, total=False):
        """Every other field is an attribute to set. Null removes one."""

        item_id: ItemId

    @with_config(_OPEN)
    class ItemInput(ItemFields):
        """Every other field is an attribute."""

        item_id: ItemId

    @with_config(_CLOSED)
    class ItemsRequest(TypedDict):
        items: Annotated[
            list[Annotated[ItemInput, check_item]], at_most(limits.max_items, "All or nothing.")
        ]

    return Schemas(
        recommend=TypeAdapter(Checked),
        batch=TypeAdapter(BatchRequest),
        similar=TypeAdapter(SimilarRequest),
        together=TypeAdapter(TogetherRequest),
        items=TypeAdapter(ItemsRequest),
        item_patch=TypeAdapter(Annotated[ItemPatch, check_item]),
        events=TypeAdapter(EventsRequest),
        merge=TypeAdapter(MergeRequest),
        user=TypeAdapter(UserName),
    )
