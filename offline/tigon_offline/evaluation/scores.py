"""Ranks summed up by group of targets."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from tigon_models.arrays import Ints, Mask
from tigon_offline.evaluation.intervals import Difference, Estimate, mean_interval, paired_bootstrap
from tigon_offline.evaluation.metrics import ndcg, recall

MODEL, OTHER = "model", "other model"
METRICS = {
    f"{measure.__name__}@{k}": partial(measure, k=k) for measure in (recall, ndcg) for k in (5, 10)
}


@dataclass(frozen=True)
class GroupScores:
    targets: int
    systems: dict[str, dict[str, Estimate]]  # by system, then metric; empty without targets
    difference: dict[str, Difference]  # MODEL less OTHER by metric, if there is another model


def score_groups(
    ranks: Mapping[str, Ints], groups: Mapping[str, Mask], users: Ints
) -> dict[str, GroupScores]:
    """`ranks` has each system's ranks for the same cases."""
    return {
        name: _score({system: each[chosen] for system, each in ranks.items()}, users[chosen])
        for name, chosen in groups.items()
    }


def _score(ranks: Mapping[str, Ints], users: Ints) -> GroupScores:
    if not len(users):
        return GroupScores(0, {}, {})
    systems = {
        system: {name: mean_interval(metric(each), users) for name, metric in METRICS.items()}
        for system, each in ranks.items()
    }
    difference = {
        name: paired_bootstrap(metric(ranks[MODEL]), metric(ranks[OTHER]), users)
        for name, metric in METRICS.items()
        if OTHER in ranks
    }
    return GroupScores(len(users), systems, difference)
