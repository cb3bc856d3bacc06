"""What the last days' lists earned, by placement and version."""

from collections import defaultdict
from typing import Annotated

from pydantic import Field
from typing_extensions import TypedDict

from tigon_models.errors import RequestError
from tigon_service.events.stores.tallies import Tallies
from tigon_service.results.tables import OWN_PLACEMENTS, Totals, day_table, today, totals_of

DAYS, MAX_DAYS = 30, 400

_Rate = Annotated[float | None, Field(description="Null without lists.")]


class _Names(TypedDict):
    placement: str
    model_version: str


class PlacementResult(_Names, Totals):
    clicks_per_list: _Rate
    purchases_per_list: _Rate
    value_per_list: _Rate


class Results(TypedDict):
    days: int
    results: Annotated[list[PlacementResult], Field(description="The most lists first.")]


def read_results(tallies: Tallies, days: int = DAYS) -> Results:
    if not 1 <= days <= MAX_DAYS:
        raise RequestError(f"days: {days} is not between 1 and {MAX_DAYS}")
    sums: dict[tuple[str, str], dict[str, float]] = defaultdict(lambda: defaultdict(float))
    now = today()
    # With tomorrow, for a server whose clock is ahead.
    for table in tallies.read([day_table(day) for day in range(now + 1 - days, now + 2)]):
        for field, amount in table.items():
            version, placement, measure = field.split("\t")
            if placement not in OWN_PLACEMENTS:  # an earlier release stored them
                sums[placement, version][measure] += amount
    rows = [_result(*names, totals_of(sums[names])) for names in sorted(sums)]
    return {"days": days, "results": sorted(rows, key=lambda row: -row["lists"])}


def _result(placement: str, version: str, totals: Totals) -> PlacementResult:
    lists = totals["lists"]
    return {
        "placement": placement,
        "model_version": version,
        **totals,
        "clicks_per_list": totals["clicks"] / lists if lists else None,
        "purchases_per_list": totals["purchases"] / lists if lists else None,
        "value_per_list": totals["value"] / lists if lists else None,
    }
