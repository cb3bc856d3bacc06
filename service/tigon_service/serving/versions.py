"""The ranker that a worker serves: kept in step with the store, and replaced after a retrain."""

import logging
import threading
import time
from collections.abc import Mapping
from dataclasses import replace

from tigon_models.bundle.directory import ModelDirectory
from tigon_models.catalogue.items import ItemRecord
from tigon_models.errors import BundleError, TigonError
from tigon_models.ranker import Ranker
from tigon_service.errors import StoreError
from tigon_service.events.feed import EventFeed
from tigon_service.items.editing import embed_again, summarise_warnings
from tigon_service.items.replica import Replica, difference
from tigon_service.items.stores.encoding import decode
from tigon_service.monitoring.metrics import Metrics
from tigon_service.settings import Settings

logger = logging.getLogger(__name__)

_RETRY_REFUSED_SECONDS = 30  # a version may have been caught while it was still being copied


class LiveModel:
    def __init__(
        self, settings: Settings, replica: Replica, feed: EventFeed, metrics: Metrics
    ) -> None:
        self._feed = feed
        self._settings = settings
        self._replica = replica
        self._metrics = metrics
        self._directory = ModelDirectory(settings.model_dir)
        self._loading = threading.Lock()
        self._refused: tuple[str | None, float] = None, -float("inf")
        replica.on_change = self._follow
        self._swap_in(self._directory.current())

    def reload(self) -> Ranker:
        """Serve the directory's current version. On BundleError, the old one goes on."""
        with self._loading:
            version = None
            try:
                version = self._directory.current()
                if version != self.ranker.bundle.version:
                    self._swap_in(version)
                    self._metrics.model_loads.labels("loaded").inc()
                return self.ranker
            except Exception as error:  # whatever a bundle does, it mustn't stop the service
                self._refused = version, time.monotonic()
                self._metrics.model_loads.labels("refused").inc()
                message = f"still serving {self.ranker.bundle.version}: {error}"
                unforeseen = not isinstance(error, TigonError)
                logger.error("Refused the current version; %s", message, exc_info=unforeseen)
                raise BundleError(message) from error

    def is_outdated(self) -> bool:
        """Tell whether the directory points at another version that is worth trying."""
        try:
            version = self._directory.current()
        except BundleError:
            version = None
        refused, when = self._refused
        if version == refused and time.monotonic() - when < _RETRY_REFUSED_SECONDS:
            return False
        return version != self.ranker.bundle.version

    def _swap_in(self, version: str) -> None:
        settings, replica = self._settings, self._replica
        ranker = Ranker(
            self._directory.open(version),
            engine=settings.engine,
            device=settings.device,
            threads=settings.threads,
            max_cold_age=settings.max_cold_age,
        )
        ranker.embedder.load()
        # The slow part works on a copy, so that edits go on reaching the old ranker meanwhile.
        with replica.lock:
            loaded = dict(replica.records)
        records = {key: decode(key, encoded) for key, encoded in loaded.items()}
        renewed = embed_again(ranker, list(records.values()))
        ranker.catalogue.apply(ranker.catalogue.prepare(list((records | renewed).values())))
        ranker.warm_up()
        with self._feed.switching_to(ranker), replica.lock:
            _apply(ranker, difference(loaded, replica.records))
            self.ranker = ranker
        logger.info("Serving version %s with %d stored items", version, len(records))
        for warning in summarise_warnings(ranker, records):
            logger.warning("Stored %s", warning)
        self._keep_embeddings(renewed)

    def _follow(self, changes: Mapping[str, bytes | None]) -> None:
        held = self._replica.records
        if not self.ranker.embedder.takes_vectors:
            # Else a worker still on the old encoder would redo what `_keep_embeddings` replaced.
            changes = {
                key: encoded
                for key, encoded in changes.items()
                if not (encoded and key in held)
                or not _same_but_for_embedding(decode(key, encoded), decode(key, held[key]))
            }
        _apply(self.ranker, changes)

    def _keep_embeddings(self, renewed: dict[str, ItemRecord]) -> None:
        """Store the new encoder's embeddings, so that the next start needn't compute them."""

        def renew(stored: dict[str, ItemRecord | None]) -> dict[str, ItemRecord]:
            return {
                key: renewed[key]
                for key, record in stored.items()
                if record is not None
                and record.encoder != renewed[key].encoder
                and _same_but_for_embedding(record, renewed[key])
            }

        try:
            self._replica.update_in_parts(list(renewed), renew, keep_time=True)
        except StoreError as error:
            logger.warning("New embeddings were not stored; the next load redoes them: %s", error)


def _apply(ranker: Ranker, changes: Mapping[str, bytes | None]) -> None:
    records = [decode(key, encoded) for key, encoded in changes.items() if encoded]
    removed = [key for key, encoded in changes.items() if encoded is None]
    if changes:
        ranker.catalogue.apply(ranker.catalogue.prepare(records, removed))


def _same_but_for_embedding(one: ItemRecord, other: ItemRecord) -> bool:
    bare = replace(one, embedding=None, encoder=None), replace(other, embedding=None, encoder=None)
    # As text, because Python takes True for 1 and a filter doesn't.
    return repr(bare[0]) == repr(bare[1])
