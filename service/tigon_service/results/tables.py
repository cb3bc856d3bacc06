"""How results lie in the store's tallies. A field's parts are joined by tabs.

day:DAY          VERSION, PLACEMENT, MEASURE     by the day on which the list was served
experiment:ID    CELL, MEASURE
versions:ID      VERSION                         the lists of each version in an experiment
outcomes:ID      CELL, SUM                       all that its users did: see `participants`
tested           ID                              the lists of each experiment
"""

import time
from collections.abc import Iterator, Mapping
from typing import Annotated, cast

from pydantic import Field
from typing_extensions import TypedDict

from tigon_models.timestamps import DAY
from tigon_service.events.stores.tallies import Increment
from tigon_service.monitoring.metrics import DASHBOARD_PLACEMENT
from tigon_service.results.ids import Origin

NO_PLACEMENT, OTHER_PLACEMENT = "none", "other"
# The dashboard's lists, and its test traffic. No customer sees them, so they are never counted.
OWN_PLACEMENTS = (DASHBOARD_PLACEMENT, "tigon-test-traffic")
NO_LIST = ""  # a holdout's placement: its empty answers count only in its experiment
REPORTED = "reported"  # in place of a version, for the lists that a site made itself
EXPERIMENTS_TABLE = "tested"
RATES = {f"{measure}_per_list": measure for measure in ("clicks", "purchases", "value")}


class Totals(TypedDict):
    lists: int
    clicks: int
    carts: Annotated[int, Field(description="With likes and wishes.")]
    purchases: Annotated[int, Field(description="The lines of orders.")]
    orders: int
    returns: int
    other_events: Annotated[int, Field(description="All but clicks and purchases.")]
    value: Annotated[float, Field(description="Net of returns.")]


MEASURES = tuple(Totals.__annotations__)


def totals_of(sums: Mapping[str, float]) -> Totals:
    counts = {name: round(sums.get(name, 0)) for name in MEASURES}
    return cast(Totals, counts | {"value": round(float(sums.get("value", 0)), 6)})


def today() -> int:
    return int(time.time()) // DAY


def day_table(day: int) -> str:
    return f"day:{day}"


def experiment_table(experiment: str) -> str:
    return f"experiment:{experiment}"


def versions_table(experiment: str) -> str:
    return f"versions:{experiment}"


def increments(origin: Origin, measure: str, amount: float) -> Iterator[Increment]:
    version, placement, day, experiment, cell = origin
    overflow = f"{version}\t{OTHER_PLACEMENT}\t{measure}"
    if placement != NO_LIST:
        yield Increment(day_table(day), f"{version}\t{placement}\t{measure}", amount, overflow)
    if experiment:
        yield Increment(experiment_table(experiment), f"{cell}\t{measure}", amount)
        if measure == "lists":
            yield Increment(versions_table(experiment), version, amount)
            yield Increment(EXPERIMENTS_TABLE, experiment, amount)
