"""The bodies that routes accept. The same types check requests and make the OpenAPI spec."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NotRequired

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    WithJsonSchema,
    with_config,
)
from pydantic_core import core_schema
from typing_extensions import TypedDict

from tigon_models.query import MAX_AMOUNT, Mode
from tigon_service.api.values import (
    Amount,
    Context,
    Now,
    Object,
    Share,
    Timestamp,
    check_filter,
    check_item,
    usually,
)
from tigon_service.settings import RequestLimits

_CLOSED = ConfigDict(extra="forbid")
_OPEN = ConfigDict(extra="allow")
_FILTER = (
    'All must hold: `{"brand": ["A", "B"], "in_stock": true, "price": {"lte": 20}}`; also `lt`, '
    "`gt`, `gte`, `in` and `not`. A list or a category path matches on any element. A range on "
    'dates, or on `_added`, takes ISO 8601 or `"now-30d"`.'
)
_EVENT_TYPE = "By default a purchase if there is an `order_id` or a `value`, and else a view."
_NOT_STORED = ("user_id", "history", "now", "placement")
MAX_PLACEMENT_LENGTH = 64


def _optional(description: str, default: object) -> Any:
    return Field(description=description, json_schema_extra={"default": default})  # type: ignore[dict-item]


def _check_shares(shares: dict[str, Any]) -> dict[str, Any]:
    if (most := shares.get("max")) is not None and (shares.get("min") or 0) > most:
        raise ValueError("min must not exceed max")
    return shares


def _check_subject(request: dict[str, Any]) -> dict[str, Any]:
    if request.get("history") is None and request.get("user_id") is None:
        raise RequiredField("history", "required, unless there is a user_id")
    return request


class RequiredField(ValueError):
    """A missing field that only a check of the whole object notices."""


@with_config(_CLOSED)
class NewItemShare(TypedDict, total=False):
    """Bounds on the share of cold items in the list."""

    min: Share | None
    max: Share | None


@dataclass(frozen=True)
class Schemas:
    recommend: TypeAdapter[Any]
    batch: TypeAdapter[Any]
    similar: TypeAdapter[Any]
    together: TypeAdapter[Any]
    items: TypeAdapter[Any]
    item_patch: TypeAdapter[Any]
    events: TypeAdapter[Any]
    shown: TypeAdapter[Any]
    merge: TypeAdapter[Any]
    user: TypeAdapter[Any]
    token: TypeAdapter[Any]
    rules: Any  # the type of a placement's rules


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
    text = core_schema.str_schema(min_length=1, max_length=longest, strict=True)
    ItemId = Annotated[str, usually(text, parse_id), WithJsonSchema({"anyOf": id_forms})]
    label_forms = [{"type": "string", "maxLength": longest}, {"type": "integer"}, {"type": "null"}]
    Label = Annotated[
        str | None, usually(text, parse_label), WithJsonSchema({"anyOf": label_forms})
    ]
    Filter = Annotated[dict[str, Any], Object, AfterValidator(partial(check_filter, limits=limits))]
    checked_item = AfterValidator(partial(check_item, limits=limits))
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

    Placement = Annotated[str, Field(min_length=1, max_length=MAX_PLACEMENT_LENGTH)]

    @with_config(_CLOSED)
    class ShownList(TypedDict):
        user_id: ItemId
        timestamp: Timestamp
        item_ids: Annotated[
            list[ItemId], at_most(limits.max_shown_items, "As they were shown, the first first.")
        ]
        placement: NotRequired[Placement | None]
        context: NotRequired[Context]

    @with_config(_CLOSED)
    class ShownRequest(TypedDict):
        lists: Annotated[list[ShownList], at_most(limits.max_shown_lists, "All or nothing.")]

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
        user_id: Annotated[ItemId | None, Field(description="Use this user's stored events.")]
        now: Annotated[
            Now | None,
            Field(description='When the list is shown: by default now. `"unknown"` withholds it.'),
        ]
        k: Annotated[
            Annotated[int, Field(ge=1, le=limits.max_k)] | None, _optional("How many items.", 10)
        ]
        exclude: Annotated[Ids | None, Field(description="Never return these.")]
        candidates: Annotated[Ids | None, Field(description="Rank only these.")]
        candidates_ranked: Annotated[
            bool | None, _optional("`candidates` come best first, as from a search engine.", False)
        ]
        context: Context
        shown: Annotated[
            bool | None, _optional("False if the user won't see this list now: a preview.", True)
        ]
        exclude_seen: Annotated[
            bool | None, Field(description="Leave out the user's items. By default the model's.")
        ]
        max_seen: Annotated[
            Annotated[int, Field(ge=0)] | None,
            Field(description="At most so many of the user's own items, over all pages."),
        ]
        exclude_bought_days: Annotated[
            Annotated[float, Field(ge=0, le=MAX_AMOUNT, allow_inf_nan=False)] | None,
            Field(description="Leave out what the user bought in the last so many days."),
        ]
        offset: Annotated[
            Annotated[int, Field(ge=0, le=limits.max_offset)] | None,
            _optional("Skip so many items of the list.", 0),
        ]
        filter: Annotated[Filter | None, Field(description=_FILTER)]
        boost: Annotated[list[Boost], at_most(limits.max_boosts, "Factors multiply.")] | None
        pin: Annotated[list[Pin], at_most(limits.max_pins, "Items at fixed places.")] | None
        max_per: (
            Annotated[
                dict[str, Annotated[int, Field(ge=1)]],
                Field(max_length=limits.max_conditions),
                Object,
                Field(description='`{"brand": 2}`: at most so many items with one value.'),
            ]
            | None
        )
        explain: Annotated[bool | None, _optional("Give each item's reason.", False)]
        new_item_share: Annotated[NewItemShare, Object, AfterValidator(_check_shares)] | None
        diversity: Annotated[Share | None, _optional("Trades relevance for variety.", 0)]
        include_attributes: Annotated[bool | None, _optional("Return attributes too.", False)]
        placement: Annotated[
            Placement | None,
            Field(description="Where the list is shown, such as `home`. Its stored rules apply."),
        ]

    @with_config(_CLOSED)
    class RecommendRequest(Selection, total=False):
        """Needs `history`, `user_id` or both."""

        history: (
            Annotated[list[Event], at_most(limits.max_history, "In any order; repeats count.")]
            | None
        )
        predict: Annotated[
            Label, Field(description="Rank for the next event of this type. By default, of any.")
        ]
        mode: Annotated[Mode | None, Field(description="By default the model's best.")]
        beam: Annotated[
            Annotated[int, Field(ge=1, le=limits.max_beam)] | None,
            Field(description="How many candidates to generate. By default the model's."),
        ]
        only_seen: Annotated[
            bool | None, _optional("Buy again: what the user bought and kept.", False)
        ]

    storable = {n: it for n, it in RecommendRequest.__annotations__.items() if n not in _NOT_STORED}
    Rules = with_config(_CLOSED)(TypedDict("Rules", storable, total=False))  # type: ignore[operator]

    @with_config(_CLOSED)
    class TokenRequest(TypedDict, total=False):
        user_id: ItemId | None
        renew: Annotated[str | None, Field(description="A visitor's last token, to keep their ID.")]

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
        hidden: Annotated[
            bool | None, Field(description="Never recommended, but counts in a history.")
        ]
        embedding: Annotated[
            list[Annotated[float, Field(allow_inf_nan=False)]] | None,
            Field(fail_fast=True, description="For a model that was trained on given vectors."),
        ]

    @with_config(_OPEN)
    class ItemPatch(ItemFields, total=False):
        """Every other field is an attribute to set. Null removes one."""

        item_id: ItemId | None

    @with_config(_OPEN)
    class ItemInput(ItemFields):
        """Every other field is an attribute."""

        item_id: ItemId

    @with_config(_CLOSED)
    class ItemsRequest(TypedDict):
        items: Annotated[
            list[Annotated[ItemInput, checked_item]], at_most(limits.max_items, "All or nothing.")
        ]

    return Schemas(
        recommend=TypeAdapter(Checked),
        batch=TypeAdapter(BatchRequest),
        similar=TypeAdapter(SimilarRequest),
        together=TypeAdapter(TogetherRequest),
        items=TypeAdapter(ItemsRequest),
        item_patch=TypeAdapter(Annotated[ItemPatch, Object, checked_item]),
        events=TypeAdapter(EventsRequest),
        shown=TypeAdapter(ShownRequest),
        merge=TypeAdapter(MergeRequest),
        user=TypeAdapter(UserName),
        token=TypeAdapter(TokenRequest),
        rules=Rules,
    )
