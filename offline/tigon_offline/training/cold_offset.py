"""Finds the offset that gives cold items a fair hearing, on calibration items.

These are warm items that are kept out of training until then, so that they stand in for cold ones.
"""

import numpy as np
import torch

from tigon_models.arrays import Floats, Ints, Mask
from tigon_models.ranking.reranker import LEADERS
from tigon_models.ranking.scorers import crowding
from tigon_offline.training.validation import Validator

MIN_CALIBRATION_ITEMS = 10
MAX_CALIBRATION_ITEMS = 1000
MIN_CALIBRATION_TARGETS = 100
MAX_CASES = 3000
MAX_EXPOSURE = 2.5  # a cold item is listed at most this much more often than the average item


def choose_calibration_items(counts: Ints, share: float, rng: np.random.Generator) -> Mask:
    """Pick warm items at random, but not the best sellers, which would be missed the most."""
    chosen = np.zeros(len(counts), dtype=np.bool_)
    ordinary = np.flatnonzero((counts > 0) & (counts <= np.quantile(counts[counts > 0], 0.98)))
    wanted = min(round(share * len(ordinary)), MAX_CALIBRATION_ITEMS)
    if wanted >= MIN_CALIBRATION_ITEMS:
        chosen[rng.choice(ordinary, wanted, replace=False)] = True
    return chosen


@torch.no_grad()
def fit_cold_offset(validator: Validator, events: Ints, calibration_items: Mask) -> float:
    """Return the offset at which calibration items are found as often as warm ones.

    MAX_EXPOSURE caps it. `events` are validation events of either kind, in a random order.
    """
    cold = np.flatnonzero(calibration_items)
    warm = np.setdiff1d(validator.negatives(), cold)
    temperature = validator.generator.network.config.temperature
    targets = validator.examples.log.items
    unit_vectors = validator.unit_vectors(warm), validator.unit_vectors(cold)

    def lists(chosen: Ints) -> tuple[Floats, Mask, Mask]:
        """The offset at which the r-th cold item enters each list, and which items are right."""
        parts = []
        for batch, encoded in validator.encode(chosen):
            best = validator.cosines(batch, encoded, warm, unit_vectors[0]).topk(LEADERS)
            new = validator.cosines(batch, encoded, cold, unit_vectors[1]).topk(LEADERS)
            needed = ((best.values.flip(1) - new.values) / temperature).cpu().numpy()
            right = batch.targets[:, None]
            hits = warm[best.indices.cpu()] == right, cold[new.indices.cpu()] == right
            parts.append((needed + crowding(LEADERS), *hits))
        needed, warm_hits, cold_hits = map(np.concatenate, zip(*parts, strict=True))
        return needed, warm_hits, cold_hits

    needed, warm_hits, _ = lists(events[:MAX_CASES])
    offset = float(np.quantile(needed, min(MAX_EXPOSURE * len(cold) / len(warm), 0.5)))
    theirs = events[calibration_items[targets[events]]][:MAX_CASES]
    if len(theirs) >= MIN_CALIBRATION_TARGETS:
        needed, _, cold_hits = lists(theirs)
        entries = np.sort(needed[cold_hits])
        par = warm_hits.any(axis=1).mean() * len(theirs)
        # So few hits are noisy: hold cold items back only if they are clearly ahead.
        if (level := int(par + 2 * np.sqrt(par))) < len(entries):
            offset = min(offset, float(entries[level]))
    return offset
