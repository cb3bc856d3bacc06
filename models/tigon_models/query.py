"""What a ranker is asked, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from tigon_models.attributes import Attributes

Mode = Literal["hybrid", "liger", "generative", "dense"]
Source = Literal[
    "generated",
    "dense",
    "new",
    "popular",
    "history",
    "trending",
    "co_occurrence",
    "boosted",
    "pinned",
]
ReasonKind = Literal[
    "bought_before",
    "seen_before",
    "often_with",
    "like",
    "trending",
    "popular",
    "new",
    "suggested",
    "boosted",
    "pinned",
]

MAX_AMOUNT = 10**15  # of a quantity or a value, so that sums of them fit a float32
# An event's optional fields, and the column of a query that holds each.
EVENT_COLUMNS = {
    "event_type": "event_types",
    "quantity": "quantities",
    "value": "values",
    "order_id": "order_ids",
    "rating": "ratings",
}


@dataclass(frozen=True, slots=True)
class Boost:
    filter: Mapping[str, object]
    factor: float  # of the matching items' odds
    origin: str = ""  # what warnings call a stored one


@dataclass(frozen=True, slots=True)
class Pin:
    item_id: str
    position: int  # in the whole list, from 1
    origin: str = ""


@dataclass(slots=True, kw_only=True)
class Selection:
    """Which items may be listed, and how the list is shaped."""

    k: int = 10
    offset: int = 0  # how many items of the list come before this page
    exclude: Sequence[str] = ()
    candidates: Sequence[str] | None = None
    candidates_ranked: bool = False  # whether they come best first
    context: Mapping[str, str] | None = None
    filter: Mapping[str, object] | None = None
    min_new_share: float = 0.0
    max_new_share: float = 1.0
    diversity: float = 0.0
    boost: Sequence[Boost] = ()
    pin: Sequence[Pin] = ()
    max_per: Mapping[str, int] = field(default_factory=dict)
    explain: bool = False
    include_attributes: bool = False
    parses_attributes: bool = True  # otherwise items carry `attribute_json`, which costs no memory
    placement: str | None = None  # where the list is shown; it doesn't change the list
    shown: bool = True  # false for a preview or an export, which is not remembered
    # The pages that the user got of this list, oldest first: each item's position, from 0.
    given: Sequence[tuple[int, "RankedItem"]] = ()

    @property
    def has_share(self) -> bool:
        """Whether the number of cold items in a page depends on its size."""
        return self.min_new_share > 0 or 0 < self.max_new_share < 1


@dataclass(slots=True, kw_only=True)
class Query(Selection):
    """A history in any order, with times in Unix seconds. None means the model's default."""

    item_ids: Sequence[str]
    timestamps: Sequence[int]
    # Columns beside those two. Each may be None as a whole, or for one event.
    event_types: Sequence[str | None] | None = None
    quantities: Sequence[float | None] | None = None  # negative for a return
    values: Sequence[float | None] | None = None
    order_ids: Sequence[str | None] | None = None
    ratings: Sequence[float | None] | None = None
    shown_lists: bytes = b""  # this user's, in any order, from `encode_lists`
    predict: str | None = None  # the type of the event to rank for; None is any
    now: int | None = None  # None withholds the request time
    mode: Mode | None = None
    beam: int | None = None
    exclude_seen: bool | None = None
    only_seen: bool = False
    max_seen: int | None = None
    exclude_bought_days: float | None = None


@dataclass(frozen=True, slots=True)
class Reason:
    kind: ReasonKind
    item_id: str | None = None  # only where one item of the history is the cause


@dataclass(slots=True)
class RankedItem:
    item_id: str
    score: float
    source: Source
    attributes: Attributes | None = None
    reason: Reason | None = None
    attribute_json: bytes | memoryview | None = field(default=None, repr=False)


@dataclass(slots=True)
class Recommendation:
    items: list[RankedItem]
    model_version: str
    unknown_items: list[str] = field(default_factory=list)
    fallback: bool = False
    warnings: list[str] = field(default_factory=list)
    holdout: bool = False  # an experiment keeps lists from this user, so there are no items
    # Names this one showing of the list, so two equal lists differ in it.
    recommendation_id: str = field(default="", compare=False)
