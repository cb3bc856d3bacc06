"""A bundle opened for ranking: the parts that the stages read."""

import logging

from tigon_models.bundle.files import Bundle
from tigon_models.catalogue.cold_items import ColdItemEncoder
from tigon_models.catalogue.live import LiveCatalogue
from tigon_models.counts.live import Counts
from tigon_models.counts.popularity import Popularity
from tigon_models.engines.base import Engine
from tigon_models.kinds import Kind
from tigon_models.ranking.event_types import EventTypes
from tigon_models.ranking.snapshot import Snapshot
from tigon_models.search.gpu import gpu_search
from tigon_models.text.embedder import ENCODER_FOLDER, ItemEmbedder

logger = logging.getLogger("tigon")


class Model:
    def __init__(self, bundle: Bundle, engine: Engine, *, max_cold_age: int | None) -> None:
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
        self._speed_up_search()
        self.popularity = Popularity(bundle.array("popularity"))
        self._bundled_counts = {name: bundle.arrays(f"counts/{name}") for name in Counts.empty()}
        self._counts = self.bundled_counts()
        self._snapshot: tuple[object, Snapshot] | None = None

    @property
    def counts(self) -> Counts:
        """The counts, with room for every item that has an index by now."""
        with self.catalogue.lock:  # growing moves arrays that a batch may be reading
            self._counts.grow_to(len(self.catalogue.item_indexes))
            return self._counts

    @counts.setter
    def counts(self, counts: Counts) -> None:
        self._counts = counts

    @property
    def snapshot(self) -> Snapshot:
        """What compiled code reads. It is made anew once an array may have moved."""
        counts, catalogue = self.counts, self.catalogue
        state = counts, len(catalogue.item_indexes), catalogue.revision
        if self._snapshot is None or self._snapshot[0] != state:
            self._snapshot = state, Snapshot(catalogue, counts)
        return self._snapshot[1]

    def bundled_counts(self) -> Counts:
        """Return new counts, as the training log left them."""
        empty = Counts.empty()  # for what the bundle's format didn't count
        return Counts(lambda name: {**empty[name], **self._bundled_counts[name]})

    def _speed_up_search(self) -> None:
        index = self.catalogue.warm_index
        if self.manifest.network.dense_head and not index.approximate:
            index.quantise()
        if self.engine.device == "cuda" and index.approximate:
            on_gpu = gpu_search(index.vectors)
            logger.info("dense search runs on %s", "the GPU" if on_gpu else "the CPU")
            index.approximate = on_gpu or index.approximate
