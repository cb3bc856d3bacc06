"""An experiment's figures in plain sentences."""

import math
from collections.abc import Mapping

from tigon_models.bundle.experiment import Experiment
from tigon_service.results.metrics import METRICS, Figures, Plan, Unit

SKEWED = "The split is skewed, so the arms can't be compared."

# By the kind of experiment, and then by its verdict on what the sentences are about.
_ADVICE = {
    "change": {
        1: "Promote the variant.",
        -1: "Stop the experiment without promoting the variant.",
        0: "Stop the experiment, and keep whichever is simpler to run.",
    },
    "lists": {
        1: "Stop the experiment, so that everyone gets the lists.",
        -1: "Stop the experiment, and change the lists' rules or remove their slot.",
        0: "Stop the experiment. To earn more, try other rules or a more visible slot.",
    },
}


def number(amount: float, unit: Unit = "amount", sign: str = "") -> str:
    """At least three digits, so that a bound near zero never reads as zero."""
    amount = amount * 100 if unit == "share" else amount
    decimals = max(2 - math.floor(math.log10(abs(amount))), 2 * (unit == "amount")) if amount else 0
    return f"{amount:{sign},.{decimals}f}"


def arm_labels(experiment: Experiment) -> tuple[str, str]:
    return {
        "model": ("Model before the test", "Model on test"),
        "holdout": ("Recommendations", "No recommendations"),
        "popular": ("Recommendations", "Bestsellers"),
        "rules": ("Stored rules", "Rules on test"),
    }[experiment.kind]


def finding(
    experiment: Experiment, metric: str, found: Figures, plan: Plan, days_left: int | None = None
) -> str:
    """Say what the lists or the change added, or how far there is to go."""
    _, label, unit = METRICS[metric]
    subject, name = _subject(experiment), label.lower()
    if experiment.kind == "popular":
        name += " against bestsellers"
    if found["verdict"] == "invalid":
        return SKEWED
    if found["verdict"] == "too_early":
        start = "It is" if experiment.stopped_at is None else "The experiment ended"
        rest = _users_to_go(found, plan)
        if days_left is not None:
            rest += f", which leaves about {days_left:,} day{'s' * (days_left != 1)} to go"
        return f"{start} too early to tell what {subject} added in {name}: {rest}."
    sign, interval = _direction(experiment), found["interval"] or []
    gain, (low, high) = sign * (found["difference"] or 0), sorted(sign * it for it in interval)
    points = " percentage points" if unit == "share" else ""
    bounds = f"95% interval: {number(low, unit, '+')} to {number(high, unit, '+')}{points}"
    start = subject[0].upper() + subject[1:]
    if found["verdict"] == "no_difference":
        return f"{start} made no clear difference to {name} ({bounds})."
    base = found["control" if sign > 0 else "variant"] or 0
    change = f", a change of {gain / base:+.1%}" if base > 0 else ""
    amount = f"{'added' if gain > 0 else 'lost'} {number(abs(gain), unit)}{points}"
    return f"{start} {amount} in {name}{change} ({bounds})."


def finding_for_lists(rate: str, found: Figures, plan: Plan) -> str:
    said = rate_summary(found, plan)
    return f"Going by {rate.replace('_', ' ')}, {said[0].lower()}{said[1:]}"


def rate_summary(found: Figures, plan: Plan) -> str:
    match found["verdict"]:
        case "invalid":
            return SKEWED
        case "too_early":
            return f"Too early to tell: {_users_to_go(found, plan)}."
        case "no_difference":
            return f"No difference was found, with enough users to find {_asked(plan)}."
        case verdict:
            return f"The variant is {verdict}."


def next_step(experiment: Experiment, metrics: Mapping[str, Figures], deciding: str) -> str:
    verdict = metrics[deciding]["verdict"]
    if verdict == "invalid":
        return "Find out why one arm has too few users, and then start a new experiment."
    sign = _direction(experiment)
    signs = {
        name: sign * {"better": 1, "worse": -1}.get(found["verdict"], 0)
        for name, found in metrics.items()
    }
    if experiment.stopped_at is not None:
        advice = _after_the_end(experiment, signs[deciding], verdict == "too_early")
    elif verdict == "too_early":
        advice = "Let the experiment run. You may look as often as you like."
    else:
        advice = _ADVICE["change" if sign > 0 else "lists"][signs[deciding]]
    others = [
        f"{METRICS[name].label.lower()} went {'up' if each > 0 else 'down'}"
        for name, each in signs.items()
        if each not in (0, signs[deciding])
    ]
    if not others:
        return advice
    state = {1: "went up", -1: "went down", 0: "shows no clear change"}[signs[deciding]]
    decider = METRICS[deciding].label.lower()
    return (
        f"With {_subject(experiment)}, {' and '.join(others)}, but {decider} {state}. "
        f"Go by {decider}, which is nearest to what you earn. {advice}"
    )


def _after_the_end(experiment: Experiment, sign: int, is_too_early: bool) -> str:
    if experiment.promoted and sign < 0:
        if experiment.kind == "model":
            return "The variant was promoted: undo that with `tigon models rollback`."
        return "The rules were promoted: go back to the placement's earlier revision."
    if is_too_early:
        return "To find out, start a new experiment and let it run for longer."
    return "The experiment has ended, so you can start another."


def _direction(experiment: Experiment) -> int:
    """Against a holdout or bestsellers, the sentences are about the control: the usual lists."""
    return 1 if experiment.can_be_promoted else -1


def _subject(experiment: Experiment) -> str:
    names = {"model": f"version {experiment.variant}", "rules": "the new rules"}
    return names.get(experiment.kind, "the lists") + experiment.where


def _users_to_go(found: Figures, plan: Plan) -> str:
    if not plan.users:
        return "no user has joined"
    if (needed := found["users_needed"]) is None:
        return (
            f"of {plan.users:,} users so far, too few have such events to say how many are needed"
        )
    return f"finding {_asked(plan)} takes about {needed:,} users, and there are {plan.users:,}"


def _asked(plan: Plan) -> str:
    return f"a lift of {100 * plan.lift:g}%"
