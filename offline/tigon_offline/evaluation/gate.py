"""A new model against counting, and against the current version, on visits that none has seen."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import EllipsisType
from typing import Self

import numpy as np

from tigon_models.arrays import Ints, Mask
from tigon_models.bundle.files import Bundle
from tigon_models.bundle.manifest import Manifest
from tigon_models.ranker import Ranker
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.splits import Split
from tigon_offline.evaluation.evaluation_set import K
from tigon_offline.evaluation.intervals import Estimate, paired_bootstrap
from tigon_offline.evaluation.replay.baselines import BUY_AGAIN
from tigon_offline.evaluation.replay.questions import WHOLE, sample, whole_visits
from tigon_offline.evaluation.replay.run import Replay
from tigon_offline.evaluation.replay.scores import NDCG, RECALL, VisitScores
from tigon_offline.evaluation.replay.visits import Visits
from tigon_offline.evaluation.results import Counting, ListScores, verdict
from tigon_offline.evaluation.scores import MODEL

Lists = dict[int, list[int]]  # by visit: rows of the log's catalogue

MIN_VISITS = 256  # scored however late the run is
# The share of its NDCG that an update's network may lose. The gate sees it in mid-training, when
# it dips by about 1% on a log without text, and it ends above where it began.
NETWORK_MARGIN = 0.03
# The same for a full run as a whole. Two runs on one log differ by more than the interval over
# users allows for, and an updated version has learned newer events than the gate's network has.
FULL_RUN_MARGIN = 0.05
MIN_COMPARED_VISITS = 20
# A click on a list that wasn't recorded favours the parent's very order. A sound update still has
# that item among its first few dozen, and a damaged one doesn't. So an update may lose NDCG, if it
# loses no more than this share of its recall at that depth, or at this share of a small catalogue.
DEEP_MARGIN, DEPTH, DEEP_SHARE = 0.05, 30, 0.25
# The share of the best count's MRR that a model may lose on shown lists. People click what comes
# first, so the order as given is hard to beat.
LISTS_MARGIN, MIN_LISTS = 0.05, 100


@dataclass(frozen=True)
class Replaced:
    """The version that a new one would replace, which has counted the events up to `since`."""

    ranker: Ranker
    since: int
    is_parent: bool = True  # of an update
    clicks: Mask | None = None  # the events that were clicks on shown lists

    @classmethod
    def by_full_run(cls, current: Bundle, new: Manifest, split: Split, threads: int) -> Self:
        """The gate sees a full run before it learns the log's newest events.

        So a version that has learned some of those is taken as it was at its own gate.
        """
        learned_until = split.tail.start if split.tail else split.log.timestamps.min()
        if current.manifest.trained_on["last_timestamp"] > learned_until:
            current = current.before_catch_up() or current
        # Leaving seen items out may be the owner's new rule, so both follow it.
        defaults = replace(current.manifest.defaults, exclude_seen=new.defaults.exclude_seen)
        current.manifest = replace(current.manifest, defaults=defaults)
        ranker = Ranker(current, engine="onnx", device="cpu", threads=threads)
        return cls(ranker, int(current.manifest.trained_on["last_timestamp"]), is_parent=False)


@dataclass(frozen=True)
class DeepRecall:
    """How many of the visits' items a longer list holds, in whatever order."""

    depth: int
    gain: Estimate
    margin: float

    @classmethod
    def of(cls, replay: Replay, own: Lists, theirs: Lists, users: Ints, item_count: int) -> Self:
        depth = min(DEPTH, math.ceil(DEEP_SHARE * item_count))
        ours, others = (
            np.array([np.isin(q.targets, each[q.visit][:depth]).mean() for q in replay.questions])
            for each in (own, theirs)
        )
        gain = paired_bootstrap(ours, others, users)
        margin = DEEP_MARGIN * float(others.mean())
        return cls(depth, Estimate(gain.value, gain.low, gain.high), margin)

    def __str__(self) -> str:
        return (
            "Clicks on its own lists would favour that version, so Recall@"
            f"{self.depth} decides. There the new one is {_outcome(self.gain, self.margin)}."
        )


@dataclass(frozen=True)
class Comparison:
    """A new version against the one that it would replace, on visits that neither has seen."""

    version: str
    ndcg: float  # that version's
    gain: Estimate  # the new one's NDCG less that, with a 95% interval
    network_gain: Estimate | None = None  # the same in mode `dense`, where counts hide no damage
    network_margin: float = 0.0  # the NDCG that it may lose there
    margin: float = 0.0  # and as it is served
    clicked: int = 0  # the visits that `ndcg` and `gain` leave out
    deep: DeepRecall | None = None  # takes the place of `gain`

    @property
    def passed(self) -> bool:
        """Only a loss beyond chance fails: each check fails an equal model at most once in 40."""
        network, served = self.network_gain, self.deep or self
        return served.gain.high >= -served.margin and (
            network is None or network.high >= -self.network_margin
        )

    def __str__(self) -> str:
        network, margin = self.network_gain, self.network_margin
        alone = f" Its network alone is {_outcome(network, margin)}." if network else ""
        if self.deep:
            alone = f" {self.deep}{alone}"
        if self.clicked:
            alone = f" That leaves out {self.clicked:,} with a click on a shown list.{alone}"
        return (
            f"Version {self.version} scores {self.ndcg:.4f} on visits that neither has seen, so "
            f"the new one is {_outcome(self.gain, self.margin)}.{alone}"
        )


def _outcome(gain: Estimate, margin: float = 0.0) -> str:
    worse = "a little worse" if gain.high >= -margin else "worse"
    outcome = "better" if gain.low > 0 else "no worse" if gain.high >= 0 else worse
    return f"{outcome}: {gain.value:+.4f} [{gain.low:+.4f}, {gain.high:+.4f}]"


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
    replaced: Comparison | None = None
    shown: ListScores | None = None

    @property
    def failed(self) -> bool:
        is_worse = self.replaced is not None and not self.replaced.passed
        return bool(self.lost_to) or self.lost_on_lists or is_worse

    @property
    def lost_on_lists(self) -> bool:
        ratio = self.shown.ratio if self.shown and self.shown.lists >= MIN_LISTS else None
        return ratio is not None and ratio.high < 1 - LISTS_MARGIN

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
    most: int,
    replaced: Replaced | None = None,
) -> GateResult:
    """Score the visits of the `targets` events. The ranker's counts hold the `counted` events."""
    visits = Visits(dataset)
    if not len(available := visits.among(targets)):
        return GateResult(0, {}, {})
    k = K
    if replaced and replaced.is_parent:  # it is scored four times over, and must stay brief
        most, k = max(most // 5, min(most, MIN_VISITS)), DEPTH
    replay = Replay(visits, whole_visits(visits, sample(available, most)), k=k)
    # To stop early would score only the oldest visits, so a late run keeps to a smaller sample.
    few = set(sample(available, min(most, MIN_VISITS)).tolist())
    served = replay.serve(
        ranker,
        since=int(dataset.log.timestamps[counted].max()),
        live=live,
        skip=lambda question: question.visit not in few and out_of_time(),
    )
    own = {question.visit: replay.rows(answer) for question, _, answer in served}
    if len(own) < len(replay.questions):
        replay = Replay(visits, [each for each in replay.questions if each.visit in few], k=k)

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
    comparison = None
    if replaced:
        if ndcg[MODEL] <= ndcg[str(best)]:  # the other visits may be too few to show such damage
            replaced = replace(replaced, clicks=None)
        if replaced.is_parent:
            comparison = _compare(replay, ranker, own, replaced)
        else:
            comparison = _compare_full_run(replay, own, replaced, live=live)
        name = replaced.ranker.bundle.version
        summary += f" {comparison or f'Too few of them are new to version {name} to compare.'}"
    return GateResult(len(lists), recall, ndcg, counts, best, ratio, summary, comparison)


def _compare(replay: Replay, ranker: Ranker, own: Lists, replaced: Replaced) -> Comparison:
    theirs = _served(replay, replaced.ranker, replaced.since, live=True)
    comparison = with_parent(replay, own, theirs, replaced)
    if ranker.bundle.manifest.defaults.mode != "hybrid":
        return comparison
    alone = replace(replay, mode="dense", k=K)  # later updates inherit the network
    ours, others = (
        _scores(alone, _served(alone, each, replaced.since, live=False))
        for each in (ranker, replaced.ranker)
    )
    margin = NETWORK_MARGIN * _ndcg(others)
    return replace(comparison, network_gain=_gain(ours, others), network_margin=margin)


def with_parent(replay: Replay, own: Lists, theirs: Lists, parent: Replaced) -> Comparison:
    """Compare an update's lists with its parent's, which may have prompted the visits."""
    scores = _scores(replay, own)
    comparison = as_served(replay.visits, scores, _scores(replay, theirs), parent)
    if comparison.passed or comparison.clicked:
        return comparison
    item_count = parent.ranker.bundle.manifest.warm_count
    return replace(comparison, deep=DeepRecall.of(replay, own, theirs, scores.users, item_count))


def _compare_full_run(
    replay: Replay, own: Lists, replaced: Replaced, *, live: bool
) -> Comparison | None:
    times = replay.visits.dataset.log.timestamps
    unseen = [each for each in replay.questions if times[each.visit] > replaced.since]
    if len(unseen) < MIN_COMPARED_VISITS:
        return None
    replay = Replay(replay.visits, unseen)
    theirs = _scores(replay, _served(replay, replaced.ranker, replaced.since, live=live))
    comparison = as_served(replay.visits, _scores(replay, own), theirs, replaced)
    return replace(comparison, margin=FULL_RUN_MARGIN * comparison.ndcg)


def as_served(
    visits: Visits, own: VisitScores, theirs: VisitScores, replaced: Replaced
) -> Comparison:
    """People click what they are shown, so on those visits the current version beats its equal."""
    kept = np.ones(len(own.visits), dtype=np.bool_)
    if replaced.clicks is not None:
        unprompted = ~np.isin(own.visits, visits.dataset.log.visit_starts[replaced.clicks])
        if unprompted.sum() >= MIN_COMPARED_VISITS:
            kept = unprompted
    version, ndcg = replaced.ranker.bundle.version, float(theirs.values[MODEL][NDCG][kept].mean())
    return Comparison(version, ndcg, _gain(own, theirs, kept), clicked=int((~kept).sum()))


def _served(replay: Replay, ranker: Ranker, since: int, *, live: bool) -> Lists:
    served = replay.serve(ranker, since=since, live=live)
    return {question.visit: replay.rows(answer) for question, _, answer in served}


def _scores(replay: Replay, lists: Lists) -> VisitScores:
    return replay.score([{MODEL: lists[each.visit]} for each in replay.questions])[WHOLE]


def _ndcg(scores: VisitScores) -> float:
    return float(scores.values[MODEL][NDCG].mean())


def _gain(own: VisitScores, theirs: VisitScores, kept: Mask | EllipsisType = ...) -> Estimate:
    ours, others = (each.values[MODEL][NDCG][kept] for each in (own, theirs))
    gain = paired_bootstrap(ours, others, own.users[kept])
    return Estimate(gain.value, gain.low, gain.high)
