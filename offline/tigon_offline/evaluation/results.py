"""What an evaluation finds. `Evaluation.to_json` is the output of `tigon evaluate --json`."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from tigon_models.query import Mode
from tigon_offline.evaluation.intervals import Estimate
from tigon_offline.evaluation.options import Seen
from tigon_offline.evaluation.scores import MODEL, GroupScores

FORMAT = 1

Counting = Literal["live", "frozen"]


@dataclass(frozen=True)
class NotApplicable:
    reason: str


@dataclass(frozen=True)
class BeamPoint:
    mode: Mode
    beam: int | None
    recall: dict[str, Estimate]  # Recall@10 of the warm targets, and of the cold or new ones
    normalised_gap: float | None  # on warm targets: 0 at the generator alone, 1 at dense


@dataclass(frozen=True)
class RecallByBeam:
    targets: dict[str, int]
    points: list[BeamPoint]  # generative, then liger at each beam, then dense


@dataclass(frozen=True)
class Reach:
    """The share of targets at least as likely as the last of a beam."""

    beam: int
    cold: Estimate
    cold_prefix: Estimate  # without the last code, in a beam of prefixes
    warm: Estimate | None  # the control


@dataclass(frozen=True)
class ColdGeneration:
    cold_targets: int
    warm_targets: int
    trained_with_mask: bool
    reach: list[Reach]
    # For each cold target, as natural logarithms; the thresholds are the narrowest beam's.
    log_probabilities: list[float]
    prefix_log_probabilities: list[float]
    thresholds: list[float]


@dataclass(frozen=True)
class SameCategory:
    column: str
    pairs: dict[str, int]  # by gap
    rates: dict[str, Estimate]


@dataclass(frozen=True)
class Coverage:
    items: int  # distinct items in all the lists
    share: float  # of the model's catalogue
    cold_share: float  # of the places in the lists


@dataclass(frozen=True)
class Codes:
    """The warm items' semantic IDs."""

    sizes: list[int]
    codebook_use: list[float]
    perplexity: list[float]
    prefixes: int
    collision_rate: float
    largest_prefix: int


@dataclass(frozen=True, kw_only=True)
class Analyses:
    seen: Seen  # of `by_gap`, `by_popularity` and `coverage`
    recall_by_beam: RecallByBeam | NotApplicable
    cold_generation: ColdGeneration | NotApplicable
    same_category: SameCategory | NotApplicable
    by_gap: dict[str, GroupScores]
    by_popularity: dict[str, GroupScores] | NotApplicable
    coverage: dict[str, Coverage]
    codes: Codes


@dataclass(frozen=True, kw_only=True)
class ReplayScores:
    """One group of visits. Ratios are of the model's NDCG@10, with paired intervals."""

    visits: int
    users: int
    systems: dict[str, dict[str, Estimate]]  # by system, then metric
    coverage: dict[str, float]  # the share of the catalogue that a system's lists hold
    best_baseline: str | None
    ratio: Estimate | None  # to that baseline
    ratio_to_other: Estimate | None


@dataclass(frozen=True, kw_only=True)
class ListScores:
    """Shown lists, re-ranked. Ratios are of the model's MRR, with paired intervals."""

    lists: int
    users: int
    systems: dict[str, dict[str, Estimate]]  # by system, then "mrr" or "ndcg"
    best_baseline: str | None
    ratio: Estimate | None  # to that baseline
    ratio_to_other: Estimate | None

    @property
    def verdict(self) -> str:
        mrr = {system: metrics["mrr"].value for system, metrics in self.systems.items()}
        if self.best_baseline is None:
            return f"MRR is {mrr[MODEL]:.4f}."
        return verdict(mrr, self.best_baseline, self.ratio, "MRR")


def verdict(
    ndcg: Mapping[str, float], best: str, ratio: Estimate | None, metric: str = "NDCG@10"
) -> str:
    """State the model's NDCG beside the best baseline's, and which of them wins."""
    figures = f"{metric} is {ndcg[MODEL]:.4f}, against {ndcg[best]:.4f} for the best count ({best})"
    if ratio:
        figures += f", or {ratio.value:.2f} times as much [{ratio.low:.2f}, {ratio.high:.2f}]"
    if ndcg[MODEL] == ndcg[best]:
        return f"{figures}. The model does not beat counting."
    clear = ratio is not None and not ratio.low <= 1 <= ratio.high
    doubt = "" if clear else ", by a margin that may be chance"
    if ndcg[MODEL] > ndcg[best]:
        return f"{figures}. The model wins{doubt}."
    return f"{figures}. Counting wins{doubt}: the model does not beat it."


@dataclass(frozen=True, kw_only=True)
class ModelSummary:
    directory: str  # its name, without the path
    version: str
    recipe: str
    mode: Mode
    beam: int
    engine: str
    device: str
    registered_items: int
    training_summary: str | None  # how `tigon train` found it to compare with counting


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    verdict: str  # who wins in this evaluation, in one sentence
    model: ModelSummary
    against: ModelSummary | None
    now: str
    events: str  # which events were scored, in words
    available_targets: int
    targets: int
    users: int
    notes: list[str]
    scores: dict[Seen, dict[str, GroupScores]]
    analyses: Analyses | None = field(repr=False)
    replay: dict[Counting, dict[str, ReplayScores]] | None = None  # then `scores` is empty
    as_served: ReplayScores | None = None  # whole visits with live counts, if no protocol was named
    shown: ListScores | None = None  # then `scores` is empty

    def metric(
        self,
        name: str = "recall@10",
        *,
        seen: Seen | None = None,
        group: str = "all",
        system: str = MODEL,
        counts: Counting = "live",
    ) -> Estimate:
        """Look up one figure; by default with seen items removed, or a replay's whole visits."""
        if self.shown:
            return self.shown.systems[system][name]
        if self.replay:
            return self.replay[counts]["whole" if group == "all" else group].systems[system][name]
        return self.scores[seen or next(iter(self.scores))][group].systems[system][name]

    def to_json(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}
