"""Candidates from the network: its beam, and dense search with its query."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np

from tigon_models.arrays import NO_INTS, Ints
from tigon_models.engines.base import LOWEST_LOG_PROBABILITY, Encoding
from tigon_models.query import Source
from tigon_models.ranking.candidates import Batch, Candidates
from tigon_models.ranking.network_input import network_input
from tigon_models.ranking.request import cold_bounds
from tigon_models.ranking.sources.base import CandidateSource
from tigon_models.search.vector_index import VectorIndex
from tigon_models.semantic_ids.trie import fit_widths

WIDEST_RETRY = 1024


class Beam(CandidateSource):
    """The items whose semantic IDs the network generates. It comes first in any mode."""

    label, stage = "generated", "generate"

    def find_all(self, batch: Batch) -> Iterable[Ints]:
        if (rows := batch.tables[0].beam_rows) is not None:  # a later tier, which comes alone
            return [rows]
        return self._generate(batch.encoding, batch.tables, batch.tables[0].request.beam)

    def find(self, table: Candidates, beam: int | None = None) -> Ints:
        encoding = self.model.engine.encode(network_input([table.request.history], self.model))
        return self._generate(encoding, [table], beam or table.request.beam)[0]

    def _generate(self, encoding: Encoding, tables: Sequence[Candidates], beam: int) -> list[Ints]:
        manifest = self.model.manifest
        widths = manifest.defaults.level_widths if beam == manifest.defaults.beam else None
        widths = fit_widths(
            widths or [beam] * len(manifest.trie_nodes), manifest.trie_nodes, manifest.trie_fanouts
        )
        found = []
        beams = self.model.engine.generate(encoding, widths)
        for table, rows, scores in zip(tables, *beams, strict=True):
            rows, scores = rows[:beam], scores[:beam]
            if scores[-1] <= LOWEST_LOG_PROBABILITY:
                rows, scores = (each[scores > LOWEST_LOG_PROBABILITY] for each in (rows, scores))
            kept = table.request.constraints.eligible[rows]
            table.beam_log_probabilities, table.beam_floor = scores[kept], float(scores[-1])
            table.beam_rows = rows[kept]
            found.append(table.beam_rows)
        return found


class WideningBeam(Beam):
    """The beam, run again wider where exclusions left it short."""

    def find_all(self, batch: Batch) -> Iterable[Ints]:
        for table, rows in zip(batch.tables, super().find_all(batch), strict=True):
            constraints, beam = table.request.constraints, table.request.beam
            short = constraints.tops_up and len(rows) < constraints.places
            if short and beam < WIDEST_RETRY and not constraints.is_given:
                rows = self.find(table, min(4 * max(beam, constraints.places), WIDEST_RETRY))
            yield rows


class Given(CandidateSource):
    """Every warm item of a request's `candidates`, or of the history with `only_seen`."""

    label: ClassVar[Source] = "dense"

    def find(self, table: Candidates) -> Ints:
        constraints = table.request.constraints
        if not constraints.is_given:
            return NO_INTS
        return np.flatnonzero(constraints.eligible[: self.model.catalogue.warm_count])


class Dense(CandidateSource):
    """The warm items nearest to the network's query."""

    label: ClassVar[Source] = "dense"
    margin = 0

    def find_all(self, batch: Batch) -> Iterable[Ints]:
        return self._nearest(batch.tables)

    def find(self, table: Candidates) -> Ints:
        return self._nearest([table])[0]

    def indexes(self) -> Sequence[VectorIndex]:
        return [self.model.catalogue.warm_index]

    def _nearest(self, tables: Sequence[Candidates]) -> list[Ints]:
        if not (indexes := self.indexes()):
            return [NO_INTS] * len(tables)
        queries = np.array([table.query for table in tables])
        counts = [table.request.constraints.pool + self.margin for table in tables]
        masks = [table.request.constraints.eligible for table in tables]
        found = [index.nearest(queries, counts, masks) for index in indexes]
        return found[0] if len(found) == 1 else list(map(np.concatenate, zip(*found, strict=True)))


class WideDense(Dense):
    """For a scorer that reorders, and so needs more items than there are places."""

    margin = 20


class Cold(Dense):
    """The cold items. They rank by cosine among themselves, so the nearest few stand for all."""

    label = "new"

    def indexes(self) -> Sequence[VectorIndex]:
        indexes = (
            self.model.catalogue.cold_indexes if self.model.manifest.network.dense_head else ()
        )
        return [index for index in indexes if len(index.vectors)]


class ColdTopUp(Cold):
    """The cold items, for a mode that lists them only after every warm one."""

    def find_all(self, batch: Batch) -> Iterable[Ints]:
        return [
            self.find(table) if table.request.constraints.tops_up else NO_INTS
            for table in batch.tables
        ]


class DenseTopUp(CandidateSource):
    """Just enough of the nearest warm items to fill a list that beam and cold items can't."""

    label = "dense"

    def find(self, table: Candidates) -> Ints:
        constraints = table.request.constraints
        if not constraints.tops_up:
            return NO_INTS
        if (missing := constraints.places - len(table)) > 0:
            cold = np.count_nonzero(constraints.eligible[self.model.catalogue.warm_count :])
            missing -= min(int(cold), cold_bounds(constraints.selection, constraints.places)[1])
        if missing <= 0:
            return NO_INTS
        nearest = Dense(self.model).find(table).tolist()
        return np.array([row for row in nearest if row not in table.sources][:missing], np.int64)


class GenerativeTopUp(CandidateSource):
    """More for the generator to score where its beam is short: given, near or popular items."""

    label = "generated"

    def find(self, table: Candidates) -> Ints:
        constraints, model = table.request.constraints, self.model
        if constraints.is_given:
            return Given(model).find(table)
        if not constraints.tops_up or len(table) >= constraints.places:
            return NO_INTS
        if model.manifest.network.dense_head:
            return Dense(model).find(table)
        return model.popularity.best(constraints.eligible, max(constraints.places, WIDEST_RETRY))
