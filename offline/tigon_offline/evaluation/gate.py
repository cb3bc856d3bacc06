"""How a new model compares with counting, on visits that nothing was fitted on."""

from collections.abc import Callable
from dataclasses import dataclass

from tigon_models.arrays import Ints, Mask
from tigon_models.ranker import Ranker
from tigon_offline.data.dataset import Dataset
from tigon_offline.evaluation.intervals import Estimate
from tigon_offline.evaluation.replay.baselines import BUY_AGAIN
from tigon_offline.evaluation.replay.questions import WHOLE, sample, whole_visits
from tigon_offline.evaluation.replay.run import Replay
from tigon_offline.evaluation.replay.scores import NDCG, RECALL
from tigon_offline.evaluation.replay.visits import Visits
from tigon_offline.evaluation.results import Counting, verdict
from tigon_offline.evaluation.scores import MODEL

MAX_VISITS = 2000
MIN_VISITS = 256  # scored however late the run is


@dataclass(frozen=True)
class GateResult:
    """A replay of whole visits, with seen items treated as the model does by default."""

    events: int  # how many visits were scored
    recall: dict[str, float]  # "model", and each baseline
    ndcg: dict[str, float]
    counts: Counting = "frozen"
    best_baseline: str | None = None  # by NDCG
    ratio: Estimate | None = None  # of the model's NDCG to that baseline's
    summary: str = "The log is too small to spare validation events, so the model is unchecked."

    @property
    def lost_to(self) -> list[str]:
        """The baselines that are ahead on both measures."""
        return [
            name
            for name in self.recall
            if self.recall[name] >= self.recall[MODEL] and self.ndcg[name] > self.ndcg[MODEL]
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
    visits = Visits(dataset)
    if not len(available := visits.among(targets)):
        return GateResult(0, {}, {})
    replay = Replay(visits, whole_visits(visits, sample(available, MAX_VISITS)))
    # To stop early would score only the oldest visits, so a late run keeps to a smaller sample.
    few = set(sample(available, MIN_VISITS).tolist())
    served = replay.serve(
        ranker,
        since=int(dataset.log.timestamps[counted].max()),
        live=live,
        skip=lambda question: question.visit not in few and out_of_time(),
    )
    own = {question.visit: replay.rows(answer) for question, _, answer in served}
    if len(own) < len(replay.questions):
        replay = Replay(visits, [each for each in replay.questions if each.visit in few])

    exclude_seen = ranker.bundle.manifest.defaults.exclude_seen
    simple = replay.baselines(counted, live=live, exclude_seen=exclude_seen)
    # Leaving seen items out may be the owner's rule, which must not keep a model from serving.
    barred = BUY_AGAIN if exclude_seen else ()
    lists = [
        {MODEL: own[question.visit]} | {name: each[name] for name in each if name not in barred}
        for question, each in zip(replay.questions, simple, strict=True)
    ]
    scores = replay.score(lists)[WHOLE]
    recall, ndcg = (
        {name: float(values[metric].mean()) for name, values in scores.values.items()}
        for metric in (RECALL, NDCG)
    )
    counts: Counting = "live" if live else "frozen"
    best = scores.best_baseline
    ratio = scores.ratio_to(best)
    summary = (
        f"On {len(lists):,} visits that nothing was fitted on, with {counts} counts: "
        f"{verdict(ndcg, str(best), ratio)}"
    )
    return GateResult(len(lists), recall, ndcg, counts, best, ratio, summary)
