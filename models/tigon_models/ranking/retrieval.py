"""Finds and scores the candidates of a batch of plans that share a mode and a beam."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tigon_models.arrays import Floats, Ints
from tigon_models.bundle.files import Bundle
from tigon_models.catalogue.live import LiveCatalogue
from tigon_models.engines.base import LOWEST_LOG_PROBABILITY, Encoding, Engine
from tigon_models.ranking.composition import Candidates
from tigon_models.ranking.plan import Limits, Plan, history_batch
from tigon_models.ranking.popular import Popularity
from tigon_models.ranking.signals import Signals
from tigon_models.ranking.stopwatch import Stopwatch
from tigon_models.semantic_ids.trie import fit_widths

HYBRID_DENSE_MARGIN = 20  # the fused score reorders, so it gets more nearest items than places
REMEMBERED_EVENTS = 200
WIDEST_RETRY = 1024
SCORED_AT_ONCE = 1024
NO_ROWS: Ints = np.empty(0, dtype=np.int64)
NO_SCORES: Floats = np.empty(0, dtype=np.float32)


@dataclass(slots=True)
class Pool:
    """One query's candidates, before the final score."""

    query: Floats
    generated: Ints
    log_probabilities: Floats  # of `generated`, then of `others` once those are scored
    others: Ints  # warm rows that the beam missed
    cold: Ints
    threshold: float = 0.0  # the log-probability of the beam's last item

    @property
    def rows(self) -> Ints:
        return np.concatenate([self.generated, self.others, self.cold])


class Retriever:
    def __init__(
        self, bundle: Bundle, engine: Engine, catalogue: LiveCatalogue, popularity: Popularity
    ) -> None:
        self._manifest = bundle.manifest
        self._signals = Signals(bundle.arrays("signals"), catalogue.texts)
        self._engine = engine
        self._catalogue = catalogue
        self._popularity = popularity

    def pools(self, plans: Sequence[Plan], watch: Stopwatch) -> list[Pool]:
        mode, beam = plans[0].mode, plans[0].beam
        histories = history_batch(plans, self._catalogue, self._manifest)
        watch.lap("prepare")
        encoding = self._engine.encode(histories)
        pools = [Pool(query, NO_ROWS, NO_SCORES, NO_ROWS, NO_ROWS) for query in encoding.queries]
        watch.lap("encode")
        if mode != "dense":
            self._generate(encoding, beam, plans, pools)
            watch.lap("generate")

        limits = [plan.limits for plan in plans]
        for pool, cold in zip(pools, self.nearest_cold(encoding.queries, limits), strict=True):
            pool.cold = cold
        if mode in ("dense", "hybrid"):
            margin = HYBRID_DENSE_MARGIN if mode == "hybrid" else 0
            nearest = self.nearest_warm(encoding.queries, limits, margin)
        for line, (plan, pool) in enumerate(zip(plans, pools, strict=True)):
            if plan.limits.selection.candidates is not None:
                rows = np.flatnonzero(plan.limits.eligible[: self._catalogue.warm_count])
                pool.others = _without(rows, pool.generated)
            elif mode == "hybrid" and not self._manifest.defaults.exclude_seen:
                pool.others = _without(self._with_repeats(nearest[line], plan), pool.generated)
            elif mode in ("dense", "hybrid"):
                pool.others = _without(nearest[line], pool.generated)
            else:
                self._top_up(plan, pool)
        watch.lap("search")
        if mode == "generative" and any(len(pool.others) for pool in pools):
            self._score_others(encoding, pools)
            watch.lap("generate")
        return pools

    def nearest_warm(self, queries: Floats, limits: Sequence[Limits], margin: int) -> list[Ints]:
        counts = [each.pool + margin for each in limits]
        masks = [each.eligible for each in limits]
        return self._catalogue.warm_index.nearest(queries, counts, masks)

    def nearest_cold(self, queries: Floats, limits: Sequence[Limits]) -> list[Ints]:
        """Cold items rank by cosine among themselves, so the nearest few stand for them all."""
        counts, masks = [each.pool for each in limits], [each.eligible for each in limits]
        indexes = [index for index in self._catalogue.cold_indexes if len(index.vectors)]
        if not indexes or not self._manifest.network.dense_head:
            return [NO_ROWS] * len(limits)
        found = [index.nearest(queries, counts, masks) for index in indexes]
        return found[0] if len(found) == 1 else list(map(np.concatenate, zip(*found, strict=True)))

    def _with_repeats(self, rows: Ints, plan: Plan) -> Ints:
        """Where people buy again, what they bought before is a candidate too."""
        own = plan.seen[-REMEMBERED_EVENTS:]
        return np.union1d(rows, own[(own < self._manifest.warm_count) & plan.limits.eligible[own]])

    def _generate(
        self, encoding: Encoding, beam: int, plans: Sequence[Plan], pools: Sequence[Pool]
    ) -> None:
        manifest = self._manifest
        widths = manifest.defaults.level_widths if beam == manifest.defaults.beam else None
        widths = fit_widths(
            widths or [beam] * len(manifest.trie_nodes), manifest.trie_nodes, manifest.trie_fanouts
        )
        beams, scores = self._engine.generate(encoding, widths)
        for plan, pool, rows, score in zip(plans, pools, beams, scores, strict=True):
            rows, score = rows[:beam], score[:beam]
            if score[-1] <= LOWEST_LOG_PROBABILITY:
                rows, score = (each[score > LOWEST_LOG_PROBABILITY] for each in (rows, score))
            pool.threshold = float(score[-1])
            kept = plan.limits.eligible[rows]
            pool.generated, pool.log_probabilities = rows[kept], score[kept]

    def _top_up(self, plan: Plan, pool: Pool) -> None:
        """Only if exclusions left the beam short, widen it or fall back on another search."""
        limits = plan.limits
        wanted = limits.selection.k
        if plan.mode == "liger":
            wanted -= min(len(pool.cold), limits.max_cold)
        elif len(pool.generated) < wanted and plan.beam < WIDEST_RETRY:
            alone = self._engine.encode(history_batch([plan], self._catalogue, self._manifest))
            self._generate(alone, min(4 * max(plan.beam, wanted), WIDEST_RETRY), [plan], [pool])
        if (missing := wanted - len(pool.generated)) <= 0:
            return
        if self._manifest.network.dense_head:
            (rows,) = self.nearest_warm(pool.query[None], [limits], 0)
        else:
            rows = self._popularity.best(limits.eligible, max(wanted, WIDEST_RETRY))
        rows = _without(rows, pool.generated)
        pool.others = rows[:missing] if plan.mode == "liger" else rows

    def _score_others(self, encoding: Encoding, pools: Sequence[Pool]) -> None:
        rows = np.zeros((len(pools), max(len(pool.others) for pool in pools)), dtype=np.int64)
        for line, pool in enumerate(pools):
            rows[line, : len(pool.others)] = pool.others
        step = max(SCORED_AT_ONCE // len(pools), 64)
        blocks = [
            self._engine.score(encoding, np.ascontiguousarray(rows[:, start : start + step]))
            for start in range(0, rows.shape[1], step)
        ]
        scores = blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)
        for pool, score in zip(pools, scores, strict=True):
            scored = [pool.log_probabilities, score[: len(pool.others)]]
            pool.log_probabilities = np.concatenate(scored)

    def candidates(self, plan: Plan, pool: Pool) -> Candidates:
        """Score a pool as the plan's mode says."""
        manifest = self._manifest
        rows = pool.rows
        warm = len(rows) - len(pool.cold)
        if plan.mode == "hybrid":
            signals = self.signals(plan, pool)
            cold_count = np.count_nonzero(plan.limits.eligible[manifest.warm_count :])
            scores = manifest.fusion.scores(signals, warm, int(cold_count), plan.now is not None)
        else:
            scores = self.logits(rows, pool.query)
        if plan.mode == "generative":
            # The generator can't produce a cold item: it comes last, if it is needed at all.
            scores[:warm] = pool.log_probabilities
            scores[warm:] += scores[:warm].min(initial=0) - 1 / manifest.network.temperature - 1
            return Candidates(rows, scores, warm, warm)
        return Candidates(rows, scores, len(pool.generated), warm)

    def signals(self, plan: Plan, pool: Pool) -> Floats:
        rows = pool.rows
        # Scoring what the beam missed would cost a second decoding, so it gets the beam's last.
        generator = np.full(len(rows) - len(pool.cold), pool.threshold, dtype=np.float32)
        generator[: len(pool.generated)] = pool.log_probabilities
        return self._signals.of(plan, rows, self.logits(rows, pool.query), generator)

    def logits(self, rows: Ints, query: Floats) -> Floats:
        """Cosine over temperature."""
        cosines: Floats = self._catalogue.unit_vectors.take(rows) @ query
        return cosines / np.float32(self._manifest.network.temperature)


def _without(rows: Ints, unwanted: Ints) -> Ints:
    if not len(unwanted):
        return rows
    known = set(unwanted.tolist())
    return np.array([row for row in rows.tolist() if row not in known], dtype=np.int64)
