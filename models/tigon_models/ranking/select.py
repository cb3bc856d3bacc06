"""The last stage: a list from scored candidates, with its share of cold items and its diversity."""

import numpy as np

from tigon_models.arrays import Floats, Ints, Mask, best_first
from tigon_models.catalogue.live import LiveCatalogue
from tigon_models.query import RankedItem
from tigon_models.ranking.candidates import Candidates


def select(table: Candidates, catalogue: LiveCatalogue) -> list[RankedItem]:
    constraints, scores = table.request.constraints, table.scores
    selection = constraints.selection
    size = min(selection.k, len(table))
    is_cold = table.rows >= catalogue.warm_count
    cold_count = int(np.count_nonzero(is_cold))
    # A full list matters more than the bounds, so each gives way to what there is.
    max_cold = max(constraints.max_cold, size - (len(table) - cold_count))
    max_warm = size - min(constraints.min_cold, cold_count)
    if selection.diversity and size:
        vectors = catalogue.unit_vectors.take(table.rows)
        chosen = _diverse(scores, vectors, is_cold, selection.diversity, size, max_warm, max_cold)
    elif max_cold < size or max_warm < size:
        kinds = (np.flatnonzero(~is_cold), max_warm), (np.flatnonzero(is_cold), max_cold)
        allowed = np.concatenate([kind[best_first(scores[kind], most)] for kind, most in kinds])
        chosen = allowed[best_first(scores[allowed], size)]
    else:
        chosen = best_first(scores, size)

    picks = zip(table.rows[chosen].tolist(), scores[chosen].tolist(), strict=True)
    item_ids, warm = catalogue.item_ids, catalogue.warm_count
    items = [
        RankedItem(item_ids[row], score, table.sources[row] if row < warm else "new")
        for row, score in picks
    ]
    if selection.include_attributes:
        for ranked in items:
            item = catalogue.get(ranked.item_id)
            ranked.attributes = item.attributes if item else {}
    return items


def _diverse(
    scores: Floats,
    unit_vectors: Floats,
    is_cold: Mask,
    diversity: float,
    size: int,
    max_warm: int,
    max_cold: int,
) -> Ints:
    """Maximal marginal relevance: each pick trades its score against its likeness to the list."""
    relevance = (scores - scores.min()) / max(float(np.ptp(scores)), 1e-9)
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
