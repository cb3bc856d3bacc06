"""Gives a version all that comes from shown lists: their counts, their fit and their check."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from tigon_models.arrays import Mask
from tigon_models.bundle.files import BundleWriter
from tigon_models.bundle.manifest import ShownWeights
from tigon_models.counts.shows import Shows
from tigon_models.ranker import Ranker
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.shown import ShownLog
from tigon_offline.evaluation.gate import GateResult
from tigon_offline.evaluation.replay.questions import sample
from tigon_offline.evaluation.scores import MODEL
from tigon_offline.evaluation.shown.baselines import baseline_orders
from tigon_offline.evaluation.shown.replay import reranked, score_lists
from tigon_offline.reranking.lists import MIN_LISTS, collect_lists, fit_lists
from tigon_offline.reranking.open_lists import collect_open_lists, corrected
from tigon_offline.runtime.time_budget import TimeBudget
from tigon_offline.training.preparation import Prepared

LISTS_SHARE, UPDATE_SHARE = 0.5, 0.2  # of `ranking.examples`; of a full run's lists
OPEN_LISTS = 500  # that correct an update's re-ranker


class ShownExporter:
    """Lists are fitted on and checked in periods that the network hasn't seen, as visits are."""

    def __init__(self, prepared: Prepared, dataset: Dataset, lists: pl.DataFrame | None) -> None:
        self._config, self._tail = prepared.config, prepared.split.tail
        self._parent = prepared.start.parent if prepared.start else None
        self._share = UPDATE_SHARE if self._parent else 1
        self._item_ids = dataset.catalogue.item_ids
        self._end = int(dataset.log.timestamps.max())
        self._shown = None if lists is None else ShownLog(lists, dataset)

    @property
    def clicks(self) -> Mask | None:
        return self._shown.is_click if self._shown else None

    def write_counts(self, writer: BundleWriter, until: int) -> None:
        """An update without lists keeps its parent's counts."""
        if self._shown:
            start = self._tail.start if self._tail else until
            shows = Shows(Shows.empty(self._shown.position_bias(start)))
            self._shown.count(shows, np.arange(len(self._item_ids)), -1, until)
            writer.arrays("counts/shows", shows.arrays())
        elif self._parent and (arrays := self._parent.arrays("counts/shows")):
            counted = self._parent.document("item_ids")[: len(arrays["states"]) - 1]
            slots = {item_id: slot for slot, item_id in enumerate(counted, 1)}
            order = [0, *(slots.get(item_id, -1) for item_id in self._item_ids)]
            for name in ("counts", "states"):
                arrays[name] = np.append(arrays[name], arrays[name][:1] * 0, axis=0)[order]
            writer.arrays("counts/shows", arrays)

    def fit(
        self, writer: BundleWriter, open_ranker: Callable[[], Ranker], budget: TimeBudget
    ) -> ShownWeights:
        """An update also corrects the re-ranker that the `writer` has, which made these lists."""
        examples, shown, tail = [], self._shown, self._tail
        if shown and tail and len(clicked := shown.clicked(tail.start, tail.gate)):
            most = max(
                round(self._config.ranking.examples * LISTS_SHARE * self._share), MIN_LISTS * 3
            )
            if self._parent:
                ranker, chosen = open_ranker(), sample(clicked, min(most, OPEN_LISTS))
                own = list(collect_open_lists(ranker, shown, chosen, tail.start, budget.alarm(0.2)))
                if own:
                    features = ranker.bundle.manifest.hybrid.features
                    arrays = corrected(ranker.bundle.arrays("reranker"), features, own)
                    writer.arrays("reranker", arrays)
            if len(clicked) >= MIN_LISTS:
                chosen, alarm = sample(clicked, most), budget.alarm(0.3)
                examples = list(collect_lists(open_ranker(), shown, chosen, tail.start, alarm))
        weights, arrays = fit_lists(examples, self._parent, self._config.seed, budget.alarm(0.2))
        writer.arrays("list_reranker", arrays)
        return weights

    def checked(self, gate: GateResult, open_ranker: Callable[[], Ranker]) -> GateResult:
        shown, tail = self._shown, self._tail
        if not shown or self._config.default_mode != "hybrid":
            return gate
        if not tail or not len(clicked := shown.clicked(tail.gate, self._end)):
            note = "None of the newest shown lists has a click, so it is not checked on them."
            return replace(gate, summary=f"{gate.summary} {note}")
        chosen = sample(
            clicked, max(round(self._config.ranking.gate_visits * self._share), MIN_LISTS)
        )
        served = reranked(open_ranker(), shown, chosen, since=tail.gate)
        own = [[item.item_id for item in answer.items] for _, answer in served]
        scores = score_lists(shown, chosen, {MODEL: own} | baseline_orders(shown, chosen))
        note = f"On {scores.lists:,} shown lists, {scores.verdict}"
        return replace(gate, shown=scores, summary=f"{gate.summary} {note}")
