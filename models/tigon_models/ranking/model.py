"""A bundle opened for ranking: the parts that the stages read."""

import logging
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Ints
from tigon_models.bundle.files import Bundle
from tigon_models.catalogue.cold_items import ColdItemEncoder
from tigon_models.catalogue.growing import GrowingArray
from tigon_models.catalogue.live import LiveCatalogue
from tigon_models.counts.live import Counts
from tigon_models.counts.popularity import Popularity
from tigon_models.engines.base import Engine
from tigon_models.kinds import Kind
from tigon_models.ranking.event_types import EventTypes
from tigon_models.search.gpu import gpu_search
from tigon_models.search.quantised_scan import SCAN_FILE, QuantisedScan
from tigon_models.text.embedder import ENCODER_FOLDER, ItemEmbedder

logger = logging.getLogger("tigon")


class Model:
    def __init__(
        self, bundle: Bundle, engine: Engine, *, threads: int, max_cold_age: int | None
    ) -> None:
        self.bundle = bundle
        self.manifest = manifest = bundle.manifest
        self.engine = engine
        self.event_types = EventTypes(manifest.events, manifest.dimensions.type_count)
        self.types = {  # those that a request can ask to predict
            name: number
            for number, name in enumerate(manifest.events.types)
            if manifest.events.kinds.of_type(name) <= Kind.PURCHASE
        }
        self.type_vectors = bundle.array("type_vectors") if manifest.dimensions.type_count else None
        self.embedder = ItemEmbedder(manifest.embedding, bundle.root / ENCODER_FOLDER)
        encoder = ColdItemEncoder(bundle, engine, self.embedder)
        self.catalogue = LiveCatalogue(bundle, encoder, max_cold_age=max_cold_age)
        self._speed_up_search(threads)
        self.popularity = Popularity(bundle.array("popularity"))
        self._bundled_counts = {name: bundle.arrays(f"counts/{name}") for name in Counts.empty()}
        self._counts = self.bundled_counts()
        self._positions = GrowingArray(np.zeros(0, dtype=np.int32))  # zero between calls

    @property
    def counts(self) -> Counts:
        """The counts, with room for every item that has a number by now."""
        self._counts.grow_to(len(self.catalogue.numbers))
        return self._counts

    @counts.setter
    def counts(self, counts: Counts) -> None:
        self._counts = counts

    def bundled_counts(self) -> Counts:
        """Return new counts, as the training log left them."""
        blank = Counts.empty()  # for what the bundle's format didn't count
        return Counts(lambda name: {**blank[name], **self._bundled_counts[name]})

    def positions(self, numbers: NDArray[np.integer[Any]], among: Ints) -> NDArray[np.int32]:
        """Return each item's position among some others, counted from 1; 0 if it isn't there."""
        self._positions.grow_to(len(self.catalogue.numbers))
        positions = self._positions.values
        positions[among] = np.arange(1, len(among) + 1, dtype=np.int32)
        found = positions.take(numbers)
        positions[among] = 0
        return found

    def _speed_up_search(self, threads: int) -> None:
        index = self.catalogue.warm_index
        if self.engine.name == "onnx" and (scan := self.bundle.path / SCAN_FILE).exists():
            index.scan = QuantisedScan(scan, threads)
        if self.engine.device == "cuda" and index.approximate:
            on_gpu = gpu_search(index.vectors)
            logger.info("dense search runs on %s", "the GPU" if on_gpu else "the CPU")
            index.approximate = on_gpu or index.approximate
