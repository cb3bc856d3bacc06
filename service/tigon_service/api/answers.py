"""The shapes of answers, and the status and body that each error gets."""

from collections.abc import Mapping
from typing import Annotated, Any, NotRequired, cast

import orjson
from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from typing_extensions import TypedDict

from tigon_models.bundle.experiment import ExperimentConflict
from tigon_models.catalogue.items import Item
from tigon_models.errors import BucketError, BundleError, RequestError
from tigon_models.query import ReasonKind, Recommendation, Source
from tigon_models.ranker import Ranker
from tigon_service.errors import RETRY_SECONDS, ApiError, ClientGone, RateLimited
from tigon_service.events.event import Event
from tigon_service.items.editing import item_warning

Warnings = Annotated[list[str], Field(description="What was amiss, though it could be answered.")]


class Reason(TypedDict):
    kind: ReasonKind
    item_id: NotRequired[Annotated[str, Field(description="The history item that is the cause.")]]


class RankedItem(TypedDict):
    item_id: str
    score: Annotated[float, Field(description="Comparable within one list only.")]
    source: Source
    attributes: NotRequired[dict[str, Any]]
    reason: NotRequired[Reason]


class Recommendations(TypedDict):
    items: list[RankedItem]
    model_version: str
    unknown_items: Annotated[list[str], Field(description="History items that were skipped.")]
    fallback: Annotated[bool, Field(description="No history was usable: these are popular items.")]
    holdout: Annotated[bool, Field(description="An experiment gives this user no list: hide it.")]
    warnings: Warnings
    recommendation_id: Annotated[str, Field(description="For the events that this list leads to.")]


class BatchResults(TypedDict):
    results: list[Recommendations]


class CatalogueItem(TypedDict):
    item_id: str
    attributes: dict[str, Any]
    hidden: bool
    cold: Annotated[bool, Field(description="The model has not trained on this item.")]
    semantic_id: Annotated[
        list[int] | None, Field(description="Null if this model can't place the item.")
    ]
    warning: NotRequired[
        Annotated[str, Field(description="Why the model or a filter may miss this item.")]
    ]


class CatalogueItems(TypedDict):
    items: list[CatalogueItem]


class Deletion(TypedDict):
    item_id: str
    deleted: bool


class EventsReceipt(TypedDict):
    recorded: int
    duplicates: Annotated[int, Field(description="Events that were stored already.")]
    warnings: Warnings


class UserEvent(TypedDict):
    item_id: str
    timestamp: Annotated[int, Field(description="In Unix seconds.")]
    event_type: NotRequired[str]
    quantity: NotRequired[float]
    value: NotRequired[float]
    order_id: NotRequired[str]
    rating: NotRequired[float]
    context: NotRequired[dict[str, str]]
    event_id: NotRequired[str]
    recommendation_id: NotRequired[str]


class User(TypedDict):
    user_id: str
    events: Annotated[list[UserEvent], Field(description="Oldest first.")]


class Merger(TypedDict):
    user_id: str
    moved: Annotated[int, Field(description="How many events the account gained.")]


class Erasure(TypedDict):
    user_id: str
    erased: Annotated[int, Field(description="How many events were removed.")]


class ErrorDetail(TypedDict):
    code: str
    message: Annotated[str, Field(description="Names the field and the remedy.")]


class Error(TypedDict):
    error: ErrorDetail


def json_response(
    content: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    body = orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, status, headers, "application/json")


def show_recommendation(recommendation: Recommendation) -> Recommendations:
    items: list[RankedItem] = []
    for item in recommendation.items:
        items.append({"item_id": item.item_id, "score": item.score, "source": item.source})
        if item.attribute_json is not None:
            items[-1]["attributes"] = cast(Any, orjson.Fragment(bytes(item.attribute_json)))
        if reason := item.reason:
            items[-1]["reason"] = {"kind": reason.kind}
            if reason.item_id is not None:
                items[-1]["reason"]["item_id"] = reason.item_id
    return {
        "items": items,
        "model_version": recommendation.model_version,
        "unknown_items": recommendation.unknown_items,
        "fallback": recommendation.fallback,
        "holdout": recommendation.holdout,
        "warnings": recommendation.warnings,
        "recommendation_id": recommendation.recommendation_id,
    }


def show_item(ranker: Ranker, item: Item) -> CatalogueItem:
    shown: CatalogueItem = {
        "item_id": item.item_id,
        "attributes": item.attributes,
        "hidden": item.hidden,
        "cold": item.cold,
        "semantic_id": item.semantic_id,
    }
    if warning := item_warning(ranker, item):
        shown["warning"] = warning
    return shown


def show_event(event: Event) -> dict[str, Any]:
    fields = ((name, getattr(event, name)) for name in UserEvent.__annotations__)
    return {name: value for name, value in fields if value is not None}


def as_api_error(error: Exception) -> ApiError | None:
    """Return how to answer an error; None if it is a bug."""
    match error:
        case ApiError():
            return error
        case RequestError():
            return ApiError(404 if error.code == "unknown_item" else 422, error.code, str(error))
        case ExperimentConflict():
            return ApiError(409, "experiment_conflict", str(error))
        case BundleError():
            return ApiError(409, "bad_bundle", str(error))
        case BucketError():
            return ApiError(503, "bucket_unavailable", str(error))
        case ClientDisconnect():
            return ClientGone()
        case HTTPException(status_code=404):
            return ApiError(404, "not_found", "path: no such route; /docs lists them")
        case HTTPException(status_code=405):
            return ApiError(405, "method_not_allowed", "method: not for this route; see Allow")
        case HTTPException():
            return ApiError(error.status_code, "invalid_request", error.detail)
    return None


def error_response(error: ApiError, headers: dict[str, str]) -> Response:
    if error.status == 401:
        headers["WWW-Authenticate"] = "Bearer"
    if error.status == 503:
        headers["Retry-After"] = str(RETRY_SECONDS)
    if isinstance(error, RateLimited):
        headers["Retry-After"] = str(error.retry_seconds)
    body: Error = {"error": {"code": error.code, "message": str(error)}}
    return json_response(body, error.status, headers)
