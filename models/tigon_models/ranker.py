"""The one path from a history to a ranked list: evaluation, batch jobs and the service take it."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from tigon_models.bundle.files import Bundle
from tigon_models.bundle.manifest import modes_of
from tigon_models.catalogue.cold_items import ColdItemEncoder
from tigon_models.catalogue.live import NO_ROW, LiveCatalogue
from tigon_models.engines.base import DeviceName, EngineName
from tigon_models.engines.selection import open_engine
from tigon_models.errors import RequestError
from tigon_models.query import Mode, Query, RankedItem, Recommendation, Selection
from tigon_models.ranking.composition import Candidates, compose
from tigon_models.ranking.plan import NO_DENSE_HEAD, Plan, plan_limits, plan_query
from tigon_models.ranking.popular import Popularity
from tigon_models.ranking.retrieval import Retriever
from tigon_models.ranking.stopwatch import STAGES, Stopwatch
from tigon_models.search.gpu import gpu_search
from tigon_models.search.quantised_scan import SCAN_FILE, QuantisedScan
from tigon_models.text.embedder import ENCODER_FOLDER, ItemEmbedder

__all__ = ["STAGES", "Ranker"]

logger = logging.getLogger("tigon")

# These bound a batch's memory, and how long a change to the catalogue waits for the lock.
MAX_BATCH = 64
MAX_BEAMS_AT_ONCE = 2048


class Ranker:
    """Safe to share between threads."""

    def __init__(
        self,
        bundle: Bundle,
        *,
        engine: EngineName = "auto",
        device: DeviceName = "auto",
        threads: int = 1,
        max_cold_age: int | None = None,
    ) -> None:
        self.bundle = bundle
        self._manifest = manifest = bundle.manifest
        self.modes = modes_of(manifest.network)
        self.default_mode = manifest.defaults.mode
        self.engine = open_engine(bundle, engine, device, threads)
        self.embedder = ItemEmbedder(manifest.embedding, bundle.path / ENCODER_FOLDER)
        cold_item_encoder = ColdItemEncoder(bundle, self.engine, self.embedder)
        self.catalogue = LiveCatalogue(bundle, cold_item_encoder, max_cold_age=max_cold_age)
        self._speed_up_search(threads)
        self._popularity = Popularity(bundle.array("popularity"))
        self.retriever = Retriever(bundle, self.engine, self.catalogue, self._popularity)

    def _speed_up_search(self, threads: int) -> None:
        index = self.catalogue.warm_index
        if self.engine.name == "onnx" and (scan := self.bundle.path / SCAN_FILE).exists():
            index.scan = QuantisedScan(scan, threads)
        if self.engine.device == "cuda" and index.approximate:
            on_gpu = gpu_search(index.vectors)
            logger.info("dense search runs on %s", "the GPU" if on_gpu else "the CPU (faiss-cpu)")
            index.approximate = on_gpu or index.approximate

    def warm_up(self) -> None:
        """Run every mode once, so that the first request pays for no allocation or page fault."""
        item_ids = self.catalogue.item_ids[: self._manifest.dimensions.history]
        for mode in self.modes:
            self.recommend(Query(item_ids=item_ids, timestamps=[0] * len(item_ids), mode=mode))

    def recommend(self, query: Query) -> Recommendation:
        (answer,) = self.recommend_many([query])
        if isinstance(answer, RequestError):
            raise answer
        return answer

    def recommend_many(
        self, queries: Sequence[Query], timings: dict[str, float] | None = None
    ) -> list[Recommendation | RequestError]:
        """Answer each query, or give its error. Seconds per stage are added to `timings`."""
        answers: list[Recommendation | RequestError] = []
        watch = Stopwatch({} if timings is None else timings)
        for start in range(0, len(queries), MAX_BATCH):
            with self.catalogue.lock:
                answers += self._answer(queries[start : start + MAX_BATCH], watch)
        return answers

    def _answer(
        self, queries: Sequence[Query], watch: Stopwatch
    ) -> list[Recommendation | RequestError]:
        answers: list[Recommendation | RequestError] = []
        groups: dict[tuple[Mode, int], list[tuple[Plan, Recommendation]]] = defaultdict(list)
        for query in queries:
            try:
                plan = plan_query(query, self.catalogue, self._manifest)
            except RequestError as error:
                answers.append(error)
                continue
            answers.append(answer := self._recommendation([], plan.unknown_items))
            if len(plan.rows):
                groups[plan.mode, plan.beam].append((plan, answer))
            else:
                popular = self._popularity.candidates(plan.limits)
                answer.items, answer.fallback = compose(popular, plan.limits, self.catalogue), True
        watch.lap("prepare")
        for batch in _batches(groups):
            pools = self.retriever.pools([plan for plan, _ in batch], watch)
            for (plan, answer), pool in zip(batch, pools, strict=True):
                candidates = self.retriever.candidates(plan, pool)
                answer.items = compose(candidates, plan.limits, self.catalogue)
            watch.lap("rank")
        return answers

    def similar(self, item_id: str, selection: Selection) -> Recommendation:
        """Return the items whose vectors are nearest to one item's."""
        if not self._manifest.network.dense_head:
            raise RequestError(f"item_id: {NO_DENSE_HEAD}", code="unsupported_mode")
        with self.catalogue.lock:
            anchor = self.catalogue.rows_of([item_id])
            if anchor[0] == NO_ROW:
                raise RequestError("item_id: no such item; register it first", code="unknown_item")
            limits = plan_limits(selection, self.catalogue, ranks_cold=True)
            limits.eligible[anchor] = False
            query = self.catalogue.unit_vectors.take(anchor)
            (warm,) = self.retriever.nearest_warm(query, [limits], 0)
            rows = np.concatenate([warm, *self.retriever.nearest_cold(query, [limits])])
            candidates = Candidates(rows, self.retriever.logits(rows, query[0]), 0, len(warm))
            return self._recommendation(compose(candidates, limits, self.catalogue), [])

    def _recommendation(self, items: list[RankedItem], unknown: list[str]) -> Recommendation:
        return Recommendation(items, self.bundle.version, unknown)


def _batches(
    groups: dict[tuple[Mode, int], list[tuple[Plan, Recommendation]]],
) -> Iterator[list[tuple[Plan, Recommendation]]]:
    for (_, beam), members in groups.items():
        size = max(1, MAX_BEAMS_AT_ONCE // beam)
        for start in range(0, len(members), size):
            yield members[start : start + size]
