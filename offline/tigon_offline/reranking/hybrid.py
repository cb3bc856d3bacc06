"""Fits the hybrid mode on visits that its network and counts have not seen."""

import gc
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tigon_models.arrays import Floats, Ints
from tigon_models.bundle.manifest import Hybrid
from tigon_models.ranker import Ranker
from tigon_offline.data.splits import Tail
from tigon_offline.evaluation.replay.visits import Visits
from tigon_offline.reranking.examples import Example, collect_examples, draw_questions
from tigon_offline.reranking.fit import fit_reranker, refit_reranker
from tigon_offline.reranking.prior import prior_weights
from tigon_offline.runtime.time_budget import TimeBudget

PAST_QUESTIONS, FROZEN_QUESTIONS, LIVE_QUESTIONS = 6, 2, 15  # in parts of 23
_PARTS = PAST_QUESTIONS + FROZEN_QUESTIONS + LIVE_QUESTIONS
REFIT_SHARE = 0.06
# The fit learns what is chosen. This much of an item's mean rating, in standard deviations, is
# added for what is also liked. With more, counting predicts the next rated item better.
RATING_WEIGHT = 1.0


def fit_hybrid(
    ranker: Ranker,
    visits: Visits,
    validation: Ints,
    tail: Tail | None,
    seed: int,
    budget: TimeBudget,
    *,
    questions: int,
    refit: bool = False,
) -> tuple[Hybrid, dict[str, Floats]]:
    """Return the mode and its re-ranker's arrays. The ranker's counts are left changed.

    One re-ranker serves three kinds of request, and its features tell them apart: about a moment
    inside the log, after it with the counts standing still, and after it with live counts.
    To `refit` is to start from the ranker's own, which takes far fewer examples.
    """
    manifest, log = ranker.bundle.manifest, visits.dataset.log
    repeats, since = not manifest.defaults.exclude_seen, tail.start if tail else 0

    def collect(
        ranker: Ranker, chosen: Ints, parts: int, now: float, live: bool, share: float
    ) -> list[Example]:
        most = round(questions * parts / _PARTS * (REFIT_SHARE if refit else 1))
        asked = draw_questions(
            visits, chosen, most, now_share=now, repeats=repeats, seed=seed + most
        )
        alarm = budget.alarm(share)
        return list(
            collect_examples(ranker, visits, asked, since=since, live=live, out_of_time=alarm)
        )

    examples = collect(ranker, visits.among(validation), PAST_QUESTIONS, 0.25, False, 0.15)
    if tail:
        later = visits.among((log.timestamps > tail.start) & (log.timestamps <= tail.gate))
        examples += collect(ranker, later, FROZEN_QUESTIONS, 1.0, False, 0.1)
        examples += collect(ranker, later, LIVE_QUESTIONS, 0.9, True, 0.3)
    if refit:
        start = _with_rating(ranker.bundle.arrays("reranker"), manifest.hybrid, -RATING_WEIGHT)
        hybrid = _with_shift_range(manifest.hybrid, manifest.hybrid.features, examples)
        arrays = refit_reranker(examples, start, seed, budget.alarm(0.4))
        return hybrid, _with_rating(arrays, hybrid, RATING_WEIGHT)
    del ranker  # it has mapped the timeline of the whole log, and the fit needs the room
    gc.collect()
    features = list(manifest.hybrid.features)
    prior = prior_weights(features, repeats=repeats)

    used, arrays = fit_reranker(examples, prior, seed, budget.alarm(0.4), stops_early=True)
    hybrid = replace(manifest.hybrid, features=[features[each] for each in used])
    return _with_shift_range(hybrid, features, examples), _with_rating(
        arrays, hybrid, RATING_WEIGHT
    )


def _with_rating(arrays: dict[str, Floats], hybrid: Hybrid, weight: float) -> dict[str, Floats]:
    added = np.array([weight * (name == "item_rating") for name in hybrid.features], np.float32)
    return arrays | {"linear": arrays["linear"] + added}


def _with_shift_range(hybrid: Hybrid, features: Sequence[str], examples: list[Example]) -> Hybrid:
    """Widen the range of shifts that the re-ranker knows to those of its examples."""
    if "trend_shift" not in features:
        return hybrid
    row = features.index("trend_shift")
    shifts = np.concatenate([hybrid.shift_range, *(each.features[row] for each in examples)])
    return replace(hybrid, shift_range=(float(shifts.min()), float(shifts.max())))
