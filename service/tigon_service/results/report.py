"""An experiment's report."""

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field
from typing_extensions import TypedDict

from tigon_models.bundle.experiment import Experiment, last_experiment
from tigon_models.bundle.storage.urls import Directory
from tigon_models.errors import RequestError
from tigon_models.kinds import EventKinds
from tigon_models.timestamps import DAY, HOUR
from tigon_service.errors import WritesRefused
from tigon_service.events.stores.base import EventStore
from tigon_service.events.stores.participants import MAX_PARTICIPANTS, SUMS, outcomes_table
from tigon_service.events.stores.tallies import BUCKETS, UserSample
from tigon_service.results import wording
from tigon_service.results.metrics import (
    METRICS,
    Figures,
    Plan,
    Unit,
    Verdict,
    deciding_metric,
    figures,
    per_user,
)
from tigon_service.results.outcomes import settle
from tigon_service.results.statistics import Cells, is_skewed
from tigon_service.results.tables import (
    MEASURES,
    RATES,
    Totals,
    experiment_table,
    totals_of,
    versions_table,
)

LIFT, MIN_LIFT, MAX_LIFT = 0.1, 0.001, 10.0
SETTLING_SECONDS = 3.0

_BEHIND = "Some users' latest events are not in these figures yet. They are being added."


class Outcomes(TypedDict):
    """All that an arm's users did since their first request. Returns are taken off."""

    buyers: int
    orders: int
    value: float
    clicks: int
    returns: int


class _Group(TypedDict):
    arm: Literal["control", "variant"]
    label: str
    model_version: str
    users: int
    outcomes: Outcomes


class Arm(_Group, Totals):
    """Beside `outcomes`, the totals are of the events that were credited to its lists."""


class Metric(Figures):
    metric: str
    label: str
    unit: Unit
    summary: str


class Rate(Figures):
    rate: str
    summary: str


class Promotion(TypedDict):
    allowed: bool
    effect: Annotated[str, Field(description="What promoting does, or why it is refused.")]


class Report(TypedDict):
    summary: Annotated[str, Field(description="What was added, or how long is still to go.")]
    next_step: str
    verdict: Annotated[Verdict | None, Field(description="On the variant, by `deciding_metric`.")]
    deciding_metric: str | None
    users_needed: int | None
    days_left: Annotated[int | None, Field(description="If users keep joining at this pace.")]
    experiment: dict[str, Any] | None
    promotion: Promotion | None
    arms: list[Arm]
    metrics: Annotated[list[Metric], Field(description="For each user, adjusted for their past.")]
    rates: Annotated[list[Rate], Field(description="For each list, of credited events alone.")]
    warnings: list[str]


def read_report(
    store: EventStore, directory: Directory, kinds: EventKinds, lift: float = LIFT
) -> Report:
    """Report on the running experiment, or else on the last one."""
    if not MIN_LIFT <= lift <= MAX_LIFT:
        raise RequestError(f"lift: {lift} is not between {MIN_LIFT} and {MAX_LIFT}; 0.1 is 10%")
    if (experiment := last_experiment(directory)) is None:
        return _no_report()
    try:
        is_settled = settle(store, experiment, kinds, SETTLING_SECONDS)
    except WritesRefused:
        is_settled = False
    tables = [name(experiment.id) for name in (outcomes_table, experiment_table, versions_table)]
    outcomes, credited, versions = store.tallies.read(tables)
    sample = store.tallies.sample(experiment.id) if experiment.format == 1 else None
    report = build_report(
        experiment, cells_of(outcomes, SUMS), cells_of(credited, MEASURES), lift, sample
    )
    later = sorted(versions.keys() - {experiment.control, experiment.variant})
    if later and experiment.kind == "model":
        report["warnings"].append(
            f"The current version changed during the experiment, so the control's figures mix "
            f"{experiment.control} with {', '.join(later)}."
        )
    if not is_settled:
        report["warnings"].append(_BEHIND)
    return report


def build_report(
    experiment: Experiment,
    outcomes: Mapping[str, Cells],
    credited: Mapping[str, Cells],
    lift: float,
    sample: UserSample | None = None,
) -> Report:
    """An experiment of format 1 counts its users in a `sample`."""
    control, variant = (round(each) for each in outcomes["users"].sum(axis=1).tolist())
    share = experiment.share
    plan = listed = Plan(control + variant, share, lift, is_skewed(control, variant, share))
    users = control, variant
    if sample is not None:
        users = sample.control << sample.level, sample.variant << sample.level
        listed = Plan(sum(users), share, lift, is_skewed(sample.control, sample.variant, share))
    metrics = {name: per_user(outcomes, name, plan) for name in METRICS}
    found = metrics[deciding := deciding_metric(outcomes)]
    days_left = _days_left(experiment, found, plan)
    # A holdout has no lists, so nothing of its users can be credited to one.
    rates = {
        name: figures(credited["lists"], credited[measure], None, listed)
        for name, measure in (RATES if experiment.kind != "holdout" else {}).items()
    }
    summary = wording.finding(experiment, deciding, found, plan, days_left)
    next_step = wording.next_step(experiment, metrics, deciding)
    if sample is not None and not plan.users:  # all that is known of it is for each list
        deciding = next(
            (it for it in reversed(rates) if credited[RATES[it]].any()), "clicks_per_list"
        )
        summary = wording.finding_for_lists(deciding, found := rates[deciding], listed)
        next_step = "To learn what each user did in all, start a new experiment."
    promotion: Promotion = {"allowed": experiment.can_be_promoted, "effect": experiment.promotion}
    return {
        "summary": summary,
        "next_step": next_step,
        "verdict": found["verdict"],
        "deciding_metric": deciding,
        "users_needed": found["users_needed"],
        "days_left": days_left,
        "experiment": asdict(experiment),
        "promotion": promotion if experiment.stopped_at is None else None,
        "arms": [_arm(experiment, arm, users[arm], outcomes, credited) for arm in (0, 1)],
        "metrics": [
            {
                "metric": name,
                "label": METRICS[name].label,
                "unit": METRICS[name].unit,
                **each,
                "summary": wording.finding(experiment, name, each, plan),
            }
            for name, each in metrics.items()
        ],
        "rates": [
            {"rate": name, **each, "summary": wording.rate_summary(each, listed)}
            for name, each in rates.items()
        ],
        "warnings": list(_warnings(experiment, users, plan, listed)),
    }


def _no_report() -> Report:
    return Report(
        summary="", next_step="", verdict=None, deciding_metric=None, users_needed=None,
        days_left=None, experiment=None, promotion=None, arms=[], metrics=[], rates=[], warnings=[],
    )  # fmt: skip


def cells_of(table: Mapping[str, float], names: Iterable[str]) -> dict[str, Cells]:
    cells = {name: np.zeros((2, BUCKETS)) for name in names}
    for field, amount in table.items():
        cell, name = field.split("\t")
        cells[name].flat[int(cell)] = round(amount, 6)  # what was added and taken off leaves dust
    return cells


def _arm(
    experiment: Experiment,
    arm: int,
    users: int,
    outcomes: Mapping[str, Cells],
    credited: Mapping[str, Cells],
) -> Arm:
    sums = {name: float(cells[arm].sum()) for name, cells in outcomes.items()}
    return {
        "arm": "variant" if arm else "control",
        "label": wording.arm_labels(experiment)[arm],
        "model_version": experiment.variant if arm and experiment.variant else experiment.control,
        "users": users,
        "outcomes": {
            "buyers": round(sums["buyers"]),
            "orders": round(sums["orders"]),
            "value": round(sums["value"], 6),
            "clicks": round(sums["clicks"]),
            "returns": round(sums["returns"]),
        },
        **totals_of({name: float(cells[arm].sum()) for name, cells in credited.items()}),
    }


def _days_left(experiment: Experiment, found: Figures, plan: Plan) -> int | None:
    seconds, needed = time.time() - experiment.started_at, found["users_needed"]
    is_waiting = found["verdict"] == "too_early" and experiment.stopped_at is None
    if not is_waiting or needed is None or seconds < HOUR:
        return None
    return math.ceil((needed / plan.users - 1) * seconds / DAY)


def _warnings(
    experiment: Experiment, users: tuple[int, int], plan: Plan, listed: Plan
) -> Iterable[str]:
    if plan.is_skewed or listed.is_skewed:
        yield (
            f"The split is skewed: {users[1] / max(sum(users), 1):.1%} of users got the variant, "
            f"not {experiment.share:.1%}. Look for requests that only one arm refuses, or for "
            "user IDs that depend on what was served."
        )
    if not sum(users):
        yield (
            f"No list{experiment.where} has been served to a user_id in this experiment, in this "
            "store."
        )
    if experiment.format == 1:
        yield (
            "An earlier release started this experiment. The figures for each user cover only the "
            f"{plan.users:,} users who have asked for a list since the upgrade; those for each "
            "list cover all."
        )
    if plan.users >= 0.99 * MAX_PARTICIPANTS:
        yield f"An experiment takes about {MAX_PARTICIPANTS:,} users. Later ones are not counted."
