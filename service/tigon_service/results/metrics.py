"""The figures on which an experiment's arms are compared, each with its verdict."""

from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from pydantic import Field
from typing_extensions import TypedDict

from tigon_service.results.statistics import Cells, compare

Verdict = Literal["too_early", "better", "worse", "no_difference", "invalid"]
Unit = Literal["amount", "share", "count"]


class Definition(NamedTuple):
    sum: str  # a field of `Outcome`
    label: str
    unit: Unit


METRICS = {
    "value_per_user": Definition("value", "Value per user", "amount"),
    "conversion": Definition("buyers", "Conversion", "share"),
    "orders_per_user": Definition("orders", "Orders per user", "count"),
    "clicks_per_user": Definition("clicks", "Clicks per user", "count"),
}


class Figures(TypedDict):
    control: float | None
    variant: float | None
    difference: Annotated[float | None, Field(description="The variant's less the control's.")]
    interval: Annotated[list[float] | None, Field(description="Of the difference: 95%, always.")]
    lift: Annotated[float | None, Field(description="The difference over the control's figure.")]
    lift_interval: list[float] | None
    p_value: Annotated[float | None, Field(description="It holds however often you look.")]
    significant: Annotated[bool, Field(description="The interval leaves out zero.")]
    users_needed: Annotated[int | None, Field(description="In both arms, for the asked lift.")]
    verdict: Annotated[Verdict, Field(description="On the variant.")]


class Plan(NamedTuple):
    """What the comparisons of one report share."""

    users: int
    share: float
    lift: float
    is_skewed: bool


def figures(units: Cells, sums: Cells, earlier: Cells | None, plan: Plan) -> Figures:
    users, share, lift, is_skewed = plan
    control, variant = (
        float(sums[arm].sum() / units[arm].sum()) if units[arm].any() else None for arm in (0, 1)
    )
    found = (
        None if is_skewed else compare(units, sums, earlier, users=users, share=share, lift=lift)
    )
    verdict: Verdict = "invalid" if is_skewed else "too_early"
    if found is not None:
        control, variant, (low, high) = found.control, found.variant, found.interval
        if low > 0 or high < 0:
            verdict = "better" if low > 0 else "worse"
        elif max(-low, high) < lift * control or users >= (found.users_needed or users + 1):
            verdict = "no_difference"
    difference = None if control is None or variant is None else variant - control
    return {
        "control": control,
        "variant": variant,
        "difference": difference,
        "interval": list(found.interval) if found else None,
        "lift": difference / abs(control) if difference is not None and control else None,
        "lift_interval": [it / abs(control) for it in found.interval]
        if found and control
        else None,
        "p_value": found.p_value if found else None,
        "significant": verdict in ("better", "worse"),
        "users_needed": found.users_needed if found else None,
        "verdict": verdict,
    }


def per_user(outcomes: Mapping[str, Cells], metric: str, plan: Plan) -> Figures:
    """`outcomes` has each of the participants' SUMS."""
    name, _, unit = METRICS[metric]
    found = figures(outcomes["users"], outcomes[name], outcomes[f"earlier_{name}"], plan)
    if unit == "share":  # on few users, the normal approximation passes what a share can do
        if interval := found["interval"]:
            found["interval"] = [min(max(each, -1.0), 1.0) for each in interval]
        if lifts := found["lift_interval"]:
            found["lift_interval"] = [max(each, -1.0) for each in lifts]
    return found


def deciding_metric(outcomes: Mapping[str, Cells]) -> str:
    """Return the one nearest to money of those that this shop's events have ever told."""
    for metric in ("value_per_user", "conversion", "clicks_per_user"):
        if any(outcomes[when + METRICS[metric].sum].any() for when in ("", "earlier_")):
            return metric
    return "value_per_user"
