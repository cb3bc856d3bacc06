"""What the last days' lists earned, by placement, by version and by day."""

import csv
import io
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from datetime import date, timedelta
from typing import Annotated, NamedTuple, TypeVar

from pydantic import Field
from typing_extensions import TypedDict

from tigon_models.bundle.directory import ModelDirectory
from tigon_models.bundle.storage.urls import Directory
from tigon_models.errors import BundleError, RequestError
from tigon_service.events.stores.tallies import Tallies
from tigon_service.results.tables import (
    MEASURES,
    OWN_PLACEMENTS,
    REPORTED,
    Totals,
    day_table,
    today,
    totals_of,
)

DAYS, MAX_DAYS = 30, 400

Key = TypeVar("Key", bound=Hashable)
_Rate = Annotated[float | None, Field(description="Null without lists.")]


class _Rates(TypedDict):
    clicks_per_list: _Rate
    purchases_per_list: _Rate
    value_per_list: _Rate


class _Placement(TypedDict):
    placement: str


class PlacementTotal(_Placement, Totals, _Rates):
    pass


class VersionTotal(PlacementTotal):
    model_version: str
    current: bool


class DayTotal(Totals):
    date: Annotated[str, Field(description="On which the lists were served, in UTC.")]


class Results(TypedDict):
    days: int
    current_version: str | None
    placements: Annotated[list[PlacementTotal], Field(description="The most lists first.")]
    results: Annotated[list[VersionTotal], Field(description="The same, apart for each version.")]
    by_day: Annotated[list[DayTotal], Field(description="Every day, oldest first.")]


class _Sum(NamedTuple):
    day: int
    placement: str
    version: str
    measure: str
    amount: float


def read_results(
    tallies: Tallies, directory: Directory, days: int = DAYS, placement: str | None = None
) -> Results:
    period, current = _period(days), None
    sums = _read(tallies, period, placement)
    with suppress(BundleError):  # the results are in the store alone
        current = ModelDirectory(directory).current()
    placements: list[PlacementTotal] = [
        {"placement": name, **totals, **_rates(totals)}
        for name, totals in sorted(_totals(sums, lambda it: it.placement).items())
    ]
    versions: list[VersionTotal] = [
        {
            "placement": name,
            "model_version": version,
            "current": version == current,
            **totals,
            **_rates(totals),
        }
        for (name, version), totals in sorted(_totals(sums, lambda it: it[1:3]).items())
    ]
    # A site's own lists, such as its search results, are not among what Tigon's lists earned.
    by_day = _totals((it for it in sums if placement or it.version != REPORTED), lambda it: it.day)
    return {
        "days": days,
        "current_version": current,
        "placements": sorted(placements, key=lambda row: -row["lists"]),
        "results": sorted(versions, key=lambda row: -row["lists"]),
        "by_day": [{"date": _date(day), **by_day.get(day, totals_of({}))} for day in period],
    }


def results_csv(tallies: Tallies, days: int = DAYS, placement: str | None = None) -> str:
    """Return a row for each day, placement and version. The BOM tells Excel that it is UTF-8."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["date", "placement", "model_version", *MEASURES])
    rows = _totals(_read(tallies, _period(days), placement), lambda it: it[:3])
    for (day, *names), totals in sorted(rows.items()):
        writer.writerow([_date(day), *map(_as_text, names), *totals.values()])
    return f"\ufeff{text.getvalue()}"


def _as_text(name: str) -> str:
    """Keep a spreadsheet from reading a name as a formula."""
    return f"'{name}" if name.lstrip().startswith(tuple("=+-@＝＋－＠")) else name  # noqa: RUF001


def _period(days: int) -> range:
    if not 1 <= days <= MAX_DAYS:
        raise RequestError(f"days: {days} is not between 1 and {MAX_DAYS}")
    return range((end := today() + 1) - days, end)


def _read(tallies: Tallies, period: range, only: str | None) -> list[_Sum]:
    # A server whose clock is ahead has written to tomorrow.
    tables = tallies.read([day_table(day) for day in (*period, period.stop)])
    sums = []
    for day, table in zip((*period, period[-1]), tables, strict=True):
        for field, amount in table.items():
            version, placement, measure = field.split("\t")
            # An earlier release stored the dashboard's lists.
            if placement not in OWN_PLACEMENTS and only in (None, placement):
                sums.append(_Sum(day, placement, version, measure, amount))
    return sums


def _totals(sums: Iterable[_Sum], key: Callable[[_Sum], Key]) -> dict[Key, Totals]:
    groups: dict[Key, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for each in sums:
        groups[key(each)][each.measure] += each.amount
    return {name: totals_of(group) for name, group in groups.items()}


def _rates(totals: Totals) -> _Rates:
    lists = totals["lists"]
    return {
        "clicks_per_list": totals["clicks"] / lists if lists else None,
        "purchases_per_list": totals["purchases"] / lists if lists else None,
        "value_per_list": totals["value"] / lists if lists else None,
    }


def _date(day: int) -> str:
    return (date(1970, 1, 1) + timedelta(days=day)).isoformat()
