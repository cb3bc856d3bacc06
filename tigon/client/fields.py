"""The keyword arguments of the client's calls, as the routes define them."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any, TypedDict

from tigon_models.query import Mode

Id = str | int
Time = str | float | date


class ListFields(TypedDict, total=False):
    user_id: Id | None
    placement: str | None
    now: Time | None
    offset: int | None
    filter: Mapping[str, Any] | None
    exclude: Sequence[Id] | None
    candidates: Sequence[Id] | None
    candidates_ranked: bool | None
    boost: Sequence[Mapping[str, Any]] | None
    pin: Sequence[Mapping[str, Any]] | None
    max_per: Mapping[str, int] | None
    exclude_seen: bool | None
    max_seen: int | None
    exclude_bought_days: float | None
    new_item_share: Mapping[str, float] | None
    diversity: float | None
    context: Mapping[str, str] | None
    shown: bool | None
    explain: bool | None
    include_attributes: bool | None


class RecommendFields(ListFields, total=False):
    predict: str | None
    mode: Mode | None
    beam: int | None
    only_seen: bool | None


class EventFields(TypedDict, total=False):
    timestamp: Time | None
    event_type: str | None
    quantity: float | None
    value: float | None
    order_id: Id | None
    rating: float | None
    context: Mapping[str, str] | None
    event_id: Id | None
    recommendation_id: str | None


class PlacementFields(TypedDict, total=False):
    rules: Mapping[str, Any]
    campaigns: Sequence[Mapping[str, Any]]
    attributes: Sequence[str]
    revision: int | None


class ExperimentFields(TypedDict, total=False):
    holdout: bool
    popular: bool
    rules: Mapping[str, Any]
    placement: str | None
    share: float
