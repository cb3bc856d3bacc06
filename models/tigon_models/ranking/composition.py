"""Picks a list from scored candidates, within its bounds on cold items and with its diversity."""

from dataclasses import dataclass

import numpy as np

from tigon_models.arrays import Floats, Ints, best_first
from tigon_models.catalogue.live import LiveCatalogue
from tigon_models.query import RankedItem, Source
from tigon_models.ranking.plan import Limits


@dataclass(slots=True)
class Candidates:
    """Distinct eligible rows: the beam's first, then other warm ones, then cold ones."""

    rows: Ints
    scores: Floats
    generated_count: int
    warm_count: int
    other_source: Source = "dense"

    def source(self, position: int) -> Source:
        if position < self.generated_count:
            return "generated"
        return self.other_source if position < self.warm_count else "new"


def compose(candidates: Candidates, limits: Limits, catalogue: LiveCatalogue) -> list[RankedItem]:
    selection = limits.selection
    size = min(selection.k, len(candidates.rows))
    # A full list matters more than the bounds, so each gives way to what there is.
    max_cold = max(limits.max_cold, size - candidates.warm_count)
    max_warm = size - min(limits.min_cold, len(candidates.rows) - candidates.warm_count)
    if selection.diversity and size:
        unit_vectors = catalogue.unit_vectors.take(candidates.rows)
        chosen = _diverse(candidates, unit_vectors, selection.diversity, size, max_warm, max_cold)
    elif max_cold < size or max_warm < size:
        split = candidates.warm_count
        warm = best_first(candidates.scores[:split], max_warm)
        allowed = np.concatenate([warm, best_first(candidates.scores[split:], max_cold) + split])
        chosen = allowed[best_first(candidates.scores[allowed], size)]
    else:
        chosen = best_first(candidates.scores, size)

    item_ids = catalogue.item_ids
    picks = zip(
        chosen.tolist(),
        candidates.rows[chosen].tolist(),
        candidates.scores[chosen].tolist(),
        strict=True,
    )
    items = [RankedItem(item_ids[row], score, candidates.source(at)) for at, row, score in picks]
    if selection.include_attributes:
        for ranked in items:
            item = catalogue.get(ranked.item_id)
            ranked.attributes = item.attributes if item else {}
    return items


def _diverse(
    candidates: Candidates,
    unit_vectors: Floats,
    diversity: float,
    size: int,
    max_warm: int,
    max_cold: int,
) -> Ints:
    """Maximal marginal relevance: each pick trades its score against its likeness to the list."""
    scores = candidates.scores
    relevance = (scores - scores.min()) / max(float(np.ptp(scores)), 1e-9)
    is_cold = np.arange(len(scores)) >= candidates.warm_count
    room = {False: max_warm, True: max_cold}
    open_ = np.where(is_cold, max_cold > 0, max_warm > 0)
    likeness = np.full(len(scores), -1.0)
    chosen = []
    for _ in range(size):
        # Even at full diversity, relevance picks the first item and breaks ties.
        value = max(1 - diversity, 1e-6) * relevance - diversity * likeness
        pick = int(np.where(open_, value, -np.inf).argmax())
        chosen.append(pick)
        open_[pick] = False
        room[kind := bool(is_cold[pick])] -= 1
        if not room[kind]:
            open_[is_cold == kind] = False
        likeness = np.maximum(likeness, unit_vectors @ unit_vectors[pick])
    return np.array(chosen)
