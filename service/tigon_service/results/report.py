"""An experiment's report."""

from dataclasses import asdict
from os import PathLike
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from typing_extensions import TypedDict

from tigon_models.bundle.experiment import Experiment, past_experiments, read_experiment
from tigon_models.errors import RequestError
from tigon_service.events.stores.tallies import BUCKETS, Tallies, UserSample
from tigon_service.results.statistics import Comparison, compare, split_p_value
from tigon_service.results.tables import (
    MEASURES,
    RATES,
    Totals,
    experiment_table,
    totals_of,
    versions_table,
)

LIFT, MIN_LIFT, MAX_LIFT = 0.1, 0.001, 10.0
_SKEWED_P_VALUE = 0.001

Verdict = Literal["too_early", "better", "worse", "no_difference", "invalid"]


class _Names(TypedDict):
    arm: Literal["control", "variant"]
    model_version: str
    users: int


class Arm(_Names, Totals):
    pass


class Rate(TypedDict):
    rate: str
    control: float | None
    variant: float | None
    difference: Annotated[float | None, Field(description="The variant's less the control's.")]
    interval: Annotated[list[float] | None, Field(description="Of the difference: 95%, by user.")]
    lift: Annotated[float | None, Field(description="The difference over the control's rate.")]
    p_value: float | None
    significant: Annotated[bool, Field(description="At 5%, for one look. Act on `verdict`.")]
    users_needed: Annotated[int | None, Field(description="In both arms, for the asked lift.")]
    verdict: Verdict
    summary: str


class Report(TypedDict):
    experiment: dict[str, Any] | None
    arms: list[Arm]
    rates: list[Rate]
    warnings: list[str]


def read_report(tallies: Tallies, directory: str | PathLike[str], lift: float = LIFT) -> Report:
    """Report on the running experiment, or else on the last one."""
    if not MIN_LIFT <= lift <= MAX_LIFT:
        raise RequestError(f"lift: {lift} is not between {MIN_LIFT} and {MAX_LIFT}; 0.1 is 10%")
    experiment = read_experiment(directory) or next(reversed(past_experiments(directory)), None)
    if experiment is None:
        return {"experiment": None, "arms": [], "rates": [], "warnings": []}
    fields, versions = tallies.read(
        [experiment_table(experiment.id), versions_table(experiment.id)]
    )
    cells = {measure: np.zeros((2, BUCKETS)) for measure in MEASURES}
    for field, amount in fields.items():
        cell, measure = field.split("\t")
        cells[measure].flat[int(cell)] = amount
    report = build_report(experiment, cells, tallies.sample(experiment.id), lift)
    if later := sorted(versions.keys() - {experiment.control, experiment.variant}):
        report["warnings"].append(
            f"The current version changed during the experiment, so the control's figures mix "
            f"{experiment.control} with {', '.join(later)}."
        )
    return report


def build_report(
    experiment: Experiment, cells: dict[str, NDArray[np.float64]], sample: UserSample, lift: float
) -> Report:
    """`cells` has each measure's sums: [2 arms, buckets]."""
    users = sample.control << sample.level, sample.variant << sample.level
    totals = [totals_of({name: cells[name][arm].sum() for name in cells}) for arm in (0, 1)]
    arms: list[Arm] = [
        {"arm": "control", "model_version": experiment.control, "users": users[0], **totals[0]},
        {"arm": "variant", "model_version": experiment.variant, "users": users[1], **totals[1]},
    ]
    warnings = []
    is_skewed = split_p_value(sample.control, sample.variant, experiment.share) < _SKEWED_P_VALUE
    if is_skewed:
        warnings.append(
            f"The split is skewed: {users[1] / sum(users):.1%} of users got the variant, not "
            f"{experiment.share:.1%}. Look for requests that only one version refuses, or for "
            "user IDs that depend on what was served."
        )
    if not sum(users):
        warnings.append("No list has been served to a user_id in this experiment, in this store.")
    rates = []
    for name, measure in RATES.items():
        lists, sums = cells["lists"], cells[measure]
        found = compare(lists, sums, users, share=experiment.share, lift=lift)
        control, variant = (
            float(sums[arm].sum() / lists[arm].sum()) if lists[arm].any() else None
            for arm in (0, 1)
        )
        rates.append(_rate(name, control, variant, found, _verdict(found, lift, is_skewed)))
    return {"experiment": asdict(experiment), "arms": arms, "rates": rates, "warnings": warnings}


def _rate(
    name: str,
    control: float | None,
    variant: float | None,
    found: Comparison | None,
    verdict: tuple[Verdict, str],
) -> Rate:
    difference = None if control is None or variant is None else variant - control
    return {
        "rate": name,
        "control": control,
        "variant": variant,
        "difference": difference,
        "interval": list(found.interval) if found else None,
        "lift": difference / abs(control) if difference is not None and control else None,
        "p_value": found.p_value if found else None,
        "significant": found is not None and found.p_value < 0.05,
        "users_needed": found.users_needed if found else None,
        "verdict": verdict[0],
        "summary": verdict[1],
    }


def _verdict(found: Comparison | None, lift: float, is_skewed: bool) -> tuple[Verdict, str]:
    if is_skewed:
        return "invalid", "The split is skewed, so the arms can't be compared."
    if found is not None and found.is_decisive:
        verdict: Verdict = "better" if found.difference > 0 else "worse"
        return verdict, f"The variant is {verdict}."
    if found is None or found.users_needed is None:
        return (
            "too_early",
            "Too early to tell: too few users have such events to say how many are needed.",
        )
    asked = f"a lift of {100 * lift:g}%"
    if found.progress < 1:
        return "too_early", (
            f"Too early to tell: finding {asked} takes about {found.users_needed:,} users, "
            f"and there are {found.users:,}."
        )
    return "no_difference", f"No difference was found, with enough users to find {asked}."
