"""How a new model compares with the simple baselines on validation events."""

from collections.abc import Callable
from dataclasses import dataclass

from tigon_models.arrays import Ints, Mask
from tigon_models.ranker import Ranker
from tigon_offline.data.dataset import Dataset
from tigon_offline.evaluation.baselines import BASELINES, baseline_lists
from tigon_offline.evaluation.cases import Cases
from tigon_offline.evaluation.evaluation_set import K
from tigon_offline.evaluation.metrics import ndcg, recall, target_ranks
from tigon_offline.evaluation.serving import served_lists

MIN_CASES = 256  # scored however late the run is


@dataclass(frozen=True)
class GateResult:
    """Measured with `now` unknown, and seen items treated as the model does by default."""

    events: int
    recall: dict[str, float]  # "model", and each baseline
    ndcg: dict[str, float]

    @property
    def lost_to(self) -> list[str]:
        """The baselines that are ahead on both measures."""
        return [
            name
            for name in self.recall
            if self.recall[name] >= self.recall["model"] and self.ndcg[name] > self.ndcg["model"]
        ]


def run_gate(
    ranker: Ranker,
    dataset: Dataset,
    targets: Ints,
    counted: Mask,
    *,
    live: bool,
    out_of_time: Callable[[], bool],
) -> GateResult:
    """Score the visits of the `targets` events. The ranker's counts hold the `counted` events."""
    cases, training = (
        Cases(dataset, targets[dataset.log.has_history[targets]]).sample(3000),
        dataset.log.keep(counted),
    )
    if not len(cases):
        return GateResult(0, {}, {})
    served = []
    for item_ids in served_lists(ranker, cases.queries(k=K)):
        served.append(item_ids)
        if len(served) >= MIN_CASES and out_of_time():
            break
    cases = Cases(cases.dataset, cases.targets[: len(served)])
    ranks = {"model": target_ranks(served, cases.target_ids)}
    exclude_seen = ranker.bundle.manifest.defaults.exclude_seen
    for name in BASELINES:
        lists = baseline_lists(name, training, cases, k=K, exclude_seen=exclude_seen)
        ranks[name] = target_ranks(lists, cases.target_ids)
    return GateResult(
        len(cases),
        {name: float(recall(each, K).mean()) for name, each in ranks.items()},
        {name: float(ndcg(each, K).mean()) for name, each in ranks.items()},
    )
