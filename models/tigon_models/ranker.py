"""The one path from a history to a ranked list: evaluation, batch jobs and the service take it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tigon_models.bundle.files import Bundle
from tigon_models.bundle.manifest import modes_of
from tigon_models.catalogue.live import NO_ROW
from tigon_models.counts.events import CountedEvents, CountedList
from tigon_models.engines.base import DeviceName, Encoding, EngineName
from tigon_models.engines.selection import open_engine
from tigon_models.errors import RequestError
from tigon_models.query import Mode, Query, Recommendation, Selection
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.model import Model
from tigon_models.ranking.modes import MODES, Stages, fallback, similar, together
from tigon_models.ranking.network_input import network_input
from tigon_models.ranking.request import Request, read_request, request_about, request_for_cart
from tigon_models.ranking.select.listing import finish_page
from tigon_models.ranking.shown.given import GivenList
from tigon_models.ranking.stopwatch import STAGES, Stopwatch
from tigon_models.ranking.together import cart_query

__all__ = ["STAGES", "Ranker"]

# These bound a batch's memory, and how long a change to the catalogue waits for the lock.
MAX_BATCH = 64
MAX_BEAMS_AT_ONCE = 2048

NO_BASKETS = (
    "this model has counted no basket or session with two items, so the list rests on recent "
    "events and on likeness; train again on a log that has some"
)

Answer = Recommendation | RequestError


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
        self.modes = modes_of(bundle.manifest.network)
        self.default_mode = bundle.manifest.defaults.mode
        self.engine = open_engine(bundle, engine, device, threads)
        # A T5 takes tens of milliseconds for a query, and PyTorch may wait for a GPU.
        self.is_slow = bundle.manifest.network.backbone == "t5" or self.engine.name == "torch"
        self.model = model = Model(bundle, self.engine, max_cold_age=max_cold_age)
        self.embedder, self.catalogue = model.embedder, model.catalogue
        self.stages = {mode: MODES[mode](model) for mode in self.modes}
        self._similar, self._fallback = similar(model), fallback(model)
        self._together = together(model)

    def warm_up(self) -> None:
        """Run every mode once, so that the first request pays for no allocation or page fault."""
        item_ids = self.catalogue.item_ids[: self.bundle.manifest.dimensions.history]
        for mode in self.modes:
            self.recommend(Query(item_ids=item_ids, timestamps=[0] * len(item_ids), mode=mode))

    def recommend(self, query: Query) -> Recommendation:
        (answer,) = self.recommend_many([query])
        if isinstance(answer, RequestError):
            raise answer
        return answer

    def recommend_many(
        self, queries: Sequence[Query], timings: dict[str, float] | None = None
    ) -> list[Answer]:
        """Answer each query, or give its error. Seconds per stage are added to `timings`."""
        answers: list[Answer] = []
        watch = Stopwatch({} if timings is None else timings)
        for start in range(0, len(queries), MAX_BATCH):
            with self.catalogue.lock:
                answers += self._answer(queries[start : start + MAX_BATCH], watch)
        return answers

    def count(self, events: CountedEvents) -> None:
        with self.catalogue.lock:
            self.model.counts.update(events)

    def count_shown(self, lists: Sequence[CountedList]) -> None:
        """Count shown lists, in any order. An item that the catalogue lacks is left out."""
        if not (lists := sorted(lists, key=lambda each: each.timestamp)):
            return
        facts = [(each.person, each.timestamp, each.offset, len(each.item_ids)) for each in lists]
        people, times, offsets, sizes = np.array(facts, dtype=np.int64).T
        positions = np.arange(sizes.sum()) + (offsets + sizes - sizes.cumsum()).repeat(sizes)
        columns = (
            people.repeat(sizes),
            times.repeat(sizes),
            positions,
            (offsets + sizes).repeat(sizes),
        )
        with self.catalogue.lock:
            rows = self.catalogue.rows_of([item for each in lists for item in each.item_ids])
            items = self.catalogue.item_indexes.of_rows(rows[known := rows != NO_ROW])
            self.model.counts.shows.add(items, *(column[known] for column in columns))

    def similar(self, item_id: str, selection: Selection) -> Recommendation:
        """Return the items whose vectors are nearest to one item's.

        Here and in `together`, a selection that is a query adds its user's exclusions and taste.
        """
        with self.catalogue.lock:
            request = request_about(item_id, selection, self.model)
            self._add_taste(request)
            vector = Encoding(self.catalogue.unit_vectors.take(request.history.rows), None)
            return self._rank(self._similar, [request], vector, Stopwatch({}))[0]

    def together(self, item_ids: Sequence[str], selection: Selection) -> Recommendation:
        """Return what is bought with a product or a cart."""
        with self.catalogue.lock:
            request, query = self._read_cart(item_ids, selection)
            self._add_taste(request)
            (answer,) = self._rank(self._together, [request], query, Stopwatch({}))
        if not len(self.model.counts.baskets):
            answer.warnings.append(NO_BASKETS)
        return answer

    def cart_candidates(self, item_ids: Sequence[str]) -> Candidates:
        """Return what `together` would score, for fitting its scorer."""
        request, query = self._read_cart(item_ids, Selection())
        return self._together.candidates([request], query, Stopwatch({}), scores=False)[0]

    def given_list(self, query: Query) -> GivenList:
        """Return what the re-ranker of a query's `candidates` would read, for fitting it."""
        request = read_request(replace(query, mode="hybrid"), self.model)
        stages, encoding = self._fallback, Encoding(np.zeros((1, 0), dtype=np.float32), None)
        if len(request.history.rows):
            stages = self.stages["hybrid"]
            encoding = self.engine.encode(network_input([request.history], self.model))
        (table,) = stages.candidates([request], encoding, Stopwatch({}))
        return stages.list_reranker.read(table, for_fitting=True)

    def _add_taste(self, request: Request) -> None:
        user = request.user
        if user is not None and len(user.rows) and self.bundle.manifest.network.dense_head:
            request.taste = self.engine.encode(network_input([user], self.model)).queries[0]

    def popular(
        self, query: Query, similar_to: str | None = None, cart: Sequence[str] | None = None
    ) -> Recommendation:
        """Return bestsellers in place of a list, under its rules and its user's exclusions."""
        with self.catalogue.lock:
            if similar_to is not None:
                request = request_about(similar_to, query, self.model)
            elif cart is not None:
                request = request_for_cart(cart, query, self.model)
            else:
                request = read_request(query, self.model)
            answer = self._fall_back(request, Stopwatch({}))
        answer.fallback = not len(request.history.rows)  # as the other arm would say
        return answer

    def _read_cart(self, item_ids: Sequence[str], selection: Selection) -> tuple[Request, Encoding]:
        request = request_for_cart(item_ids, selection, self.model)
        return request, Encoding(cart_query(request.history, self.model)[None], None)

    def _answer(self, queries: Sequence[Query], watch: Stopwatch) -> list[Answer]:
        answers: dict[int, Answer] = {}
        groups: dict[tuple[Mode, int], list[tuple[int, Request]]] = defaultdict(list)
        for position, query in enumerate(queries):
            try:
                request = read_request(query, self.model)
            except RequestError as error:
                answers[position] = error
                continue
            if len(request.history.rows):
                groups[request.mode, request.beam].append((position, request))
            else:
                answers[position] = self._fall_back(request, watch)
        watch.lap("prepare")
        for (mode, beam), members in groups.items():
            size = max(1, MAX_BEAMS_AT_ONCE // beam)
            for start in range(0, len(members), size):
                positions, requests = zip(*members[start : start + size], strict=True)
                histories = network_input([request.history for request in requests], self.model)
                watch.lap("prepare")
                encoding = self.engine.encode(histories)
                watch.lap("encode")
                ranked = self._rank(self.stages[mode], requests, encoding, watch)
                answers.update(zip(positions, ranked, strict=True))
        return [answers[position] for position in range(len(queries))]

    def _fall_back(self, request: Request, watch: Stopwatch) -> Recommendation:
        nothing = Encoding(np.zeros((1, 0), dtype=np.float32), None)
        (answer,) = self._rank(self._fallback, [request], nothing, watch)
        answer.fallback = True
        return answer

    def _rank(
        self, stages: Stages, requests: Sequence[Request], encoding: Encoding, watch: Stopwatch
    ) -> list[Recommendation]:
        version = self.bundle.version
        answers = [
            Recommendation(
                finish_page(stages.select(table), table.request.constraints, self.catalogue),
                version,
                table.request.history.unknown_items,
                warnings=table.request.constraints.rules.warnings,
            )
            for table in stages.candidates(requests, encoding, watch)
        ]
        watch.lap("rank")
        return answers
