"""Checks a placement before it is saved, for the routes, the commands and Python alike."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, NotRequired

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    WithJsonSchema,
    with_config,
)
from typing_extensions import TypedDict

from tigon_models.errors import RequestError
from tigon_models.ranker import Ranker
from tigon_models.ranking.request import read_request
from tigon_models.timestamps import parse_timestamp
from tigon_service.api.answers import Recommendations, Warnings
from tigon_service.api.bodies import first_errors
from tigon_service.api.queries import question_of
from tigon_service.api.schemas import MAX_PLACEMENT_LENGTH, Schemas
from tigon_service.api.values import Object, PastLimit
from tigon_service.placements.placement import ALL, Content, Placement, content_of, span_of
from tigon_service.placements.rulebook import NO_RULES, Rulebook
from tigon_service.placements.store import Placements
from tigon_service.settings import RequestLimits

_CLOSED = ConfigDict(extra="forbid")
_TIME = {"anyOf": [{"type": "string"}, {"type": "number"}, {"type": "null"}]}


class SavedPlacement(Placement):
    warnings: Warnings


class Preview(Recommendations):
    live_campaigns: Annotated[list[str], Field(description="The draft's, at the request's time.")]


def _as_given(time: object) -> object:
    """An editor gets a time back as they wrote it."""
    if time is not None:
        parse_timestamp(time)
    return time.isoformat() if isinstance(time, date) else time


def _check_span(campaign: dict[str, Any]) -> dict[str, Any]:
    start, end = span_of(content_of({"campaigns": [campaign]})["campaigns"][0])
    if start >= end:
        raise ValueError(
            "`until` must be later than `from`; a date stands for the start of its day"
        )
    return campaign


@dataclass(frozen=True)
class PlacementSchemas:
    lists: Schemas
    rules: TypeAdapter[Any]
    placement: TypeAdapter[Any]
    preview: TypeAdapter[Any]


def build_placement_schemas(schemas: Schemas, limits: RequestLimits) -> PlacementSchemas:
    def check_campaigns(campaigns: list[dict[str, Any]]) -> list[dict[str, Any]]:
        if len(campaigns) > limits.max_campaigns:
            raise PastLimit(
                f"at most {limits.max_campaigns}; remove those that have ended, or raise "
                "TIGON_MAX_CAMPAIGNS"
            )
        if len({each["name"] for each in campaigns}) < len(campaigns):
            raise ValueError("two have the same name; rename one")
        return campaigns

    Rules: Any = Annotated[schemas.rules, Object] | None
    Name = Annotated[str, Field(min_length=1, max_length=MAX_PLACEMENT_LENGTH)]
    Time = Annotated[Any, PlainValidator(_as_given), WithJsonSchema(_TIME)]
    CampaignInput: Any = with_config(_CLOSED)(
        TypedDict(  # type: ignore[operator]
            "CampaignInput",
            {
                "name": Name,
                "from": NotRequired[Annotated[Time, Field(description="Its first moment.")]],
                "until": NotRequired[Annotated[Time, Field(description="The moment it is over.")]],
                "rules": NotRequired[Rules],
            },
        )
    )
    Campaigns = Annotated[
        list[Annotated[CampaignInput, AfterValidator(_check_span)]],
        Field(fail_fast=True),
        AfterValidator(check_campaigns),
    ]
    Ignored = Annotated[Any, Field(description="Ignored, so that an answer can be sent back.")]

    @with_config(_CLOSED)
    class PlacementInput(TypedDict, total=False):
        rules: Rules
        campaigns: Campaigns | None
        attributes: Annotated[
            Annotated[list[str], Field(max_length=limits.max_conditions, fail_fast=True)] | None,
            Field(description="What a token may see of each item."),
        ]
        revision: Annotated[
            Annotated[int, Field(ge=0)] | None,
            Field(description="Refuse unless this is the stored revision; 0 for a new placement."),
        ]
        name: Ignored
        saved_at: Ignored
        deleted: Ignored
        warnings: Ignored

    @with_config(_CLOSED)
    class PreviewRequest(PlacementInput, total=False):
        request: Annotated[
            Annotated[dict[str, Any], Object] | None,
            Field(description="A body of `/recommend`, `/similar` or `/together`."),
        ]

    adapters = map(TypeAdapter, (Rules, PlacementInput, PreviewRequest))
    return PlacementSchemas(schemas, *adapters)


def check_name(name: str, field: str = "name") -> str:
    is_plain = isinstance(name, str) and name.isprintable() and name == name.strip()
    if not is_plain or "/" in name or not name.strip(".") or len(name) > MAX_PLACEMENT_LENGTH:
        raise RequestError(
            f"{field}: must have 1 to {MAX_PLACEMENT_LENGTH} printable characters, with no "
            "slash, and no space at either end"
        )
    return name


def check_rules(
    rules: object, schemas: PlacementSchemas, ranker: Ranker
) -> tuple[dict[str, Any], list[str]]:
    """Return one set of rules as it is stored, and its warnings, if a request could have it."""
    content = content_of({"rules": _prefixing("rules.", schemas.rules.validate_python, rules)})
    return content["rules"], _warnings(content, ranker)


def save(
    placements: Placements, name: str, body: Mapping[str, Any], ranker: Ranker
) -> SavedPlacement:
    """`body` has passed the schema."""
    warnings = _warnings(content := content_of(body), ranker)
    saved = placements.save(check_name(name), content, body.get("revision"))
    return {**saved, "warnings": warnings}


def read_preview(
    name: str, body: Mapping[str, Any], schemas: PlacementSchemas, stored: Rulebook, ranker: Ranker
) -> tuple[dict[str, Any], Rulebook]:
    """Return the request for a list that nothing records, and the rules with the draft in them."""
    _warnings(content := content_of(body), ranker)
    request, lists = {**(body.get("request") or {})}, schemas.lists
    request |= {"placement": check_name(name), "shown": False}
    schema = lists.similar if "item_id" in request else lists.together
    if "item_id" not in request and "item_ids" not in request:
        schema, request["history"] = lists.recommend, request.get("history") or []
    return _prefixing("request.", schema.validate_python, request), stored.with_draft(name, content)


def live_campaigns(name: str, rulebook: Rulebook, now: int) -> list[str]:
    live = (rulebook.live_campaigns(each, now) for each in dict.fromkeys((name, ALL)))
    return [campaign["name"] for campaigns in live for campaign in campaigns]


def _warnings(content: Content, ranker: Ranker) -> list[str]:
    """Raise RequestError for rules that the model or the catalogue would refuse in a request."""

    def read(rules: dict[str, Any]) -> list[str]:
        query = question_of(rules, NO_RULES).query
        with ranker.catalogue.lock:
            return read_request(query, ranker.model).constraints.rules.warnings

    fields = {f"campaigns[{n}].rules.": it["rules"] for n, it in enumerate(content["campaigns"])}
    warnings = [
        field + warning
        for field, rules in {"rules.": content["rules"], **fields}.items()
        for warning in _prefixing(field, read, rules)
    ]
    unknown = (name for name in content["attributes"] if name not in ranker.catalogue.kinds)
    return warnings + list(ranker.catalogue.kinds.name_warnings(unknown, "attributes"))


def _prefixing(field: str, check: Callable[[Any], Any], value: object) -> Any:
    try:
        return check(value)
    except (ValidationError, RequestError) as error:
        cause = first_errors(error) if isinstance(error, ValidationError) else error
        raise RequestError(f"{field}{cause}", code=cause.code) from None
