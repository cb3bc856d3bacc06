"""One revision of a placement, as it is stored and shown."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field
from typing_extensions import TypedDict

from tigon_models.timestamps import parse_timestamp

ALL = "all"  # the placement that applies to every list

Campaign = TypedDict(
    "Campaign",
    {
        "name": str,
        "from": str | int | float | None,
        "until": str | int | float | None,
        "rules": dict[str, Any],
    },
)


class Content(TypedDict):
    rules: dict[str, Any]
    campaigns: list[Campaign]
    attributes: Annotated[list[str], Field(description="What a token may see of each item.")]


class Placement(Content):
    name: str
    revision: Annotated[int, Field(description="From 1. It rises with each change.")]
    saved_at: Annotated[int, Field(description="In Unix seconds.")]
    deleted: bool


def content_of(fields: Mapping[str, Any]) -> Content:
    """A null is a field that wasn't given."""
    return {
        "rules": _given(fields.get("rules")),
        "campaigns": [
            {
                "name": each["name"],
                "from": each.get("from"),
                "until": each.get("until"),
                "rules": _given(each.get("rules")),
            }
            for each in fields.get("campaigns") or ()
        ],
        "attributes": list(dict.fromkeys(fields.get("attributes") or ())),
    }


def span_of(campaign: Campaign) -> tuple[float, float]:
    """Return a campaign's first second, and the first one after it."""
    start, end = campaign["from"], campaign["until"]
    return (
        -math.inf if start is None else parse_timestamp(start),
        math.inf if end is None else parse_timestamp(end),
    )


def _given(rules: Mapping[str, Any] | None) -> dict[str, Any]:
    return {name: value for name, value in (rules or {}).items() if value is not None}
