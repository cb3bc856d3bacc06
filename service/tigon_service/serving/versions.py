"""The rankers that a worker serves: kept in step with the store, and with the model directory."""

import gc
import logging
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from tigon_models.bundle.directory import ModelDirectory
from tigon_models.bundle.experiment import Experiment, read_experiment
from tigon_models.catalogue.items import ItemRecord
from tigon_models.errors import BucketError, BundleError, TigonError
from tigon_models.ranker import Ranker
from tigon_service.errors import StoreError
from tigon_service.events.feed import EventFeed
from tigon_service.items.editing import load_records, summarise_warnings
from tigon_service.items.replica import Replica, difference
from tigon_service.items.stores.encoding import decode
from tigon_service.monitoring.metrics import Metrics
from tigon_service.priority import at_low_priority
from tigon_service.settings import Settings

logger = logging.getLogger(__name__)

_RETRY_REFUSED_SECONDS = 30  # a version may have been caught while it was still being copied
_DOWN_SECONDS = 5  # for so long after a failure, a bucket is taken to be down
_RETIRING_SECONDS = 1.0  # by when the last batch is done with a replaced ranker


@dataclass(frozen=True, slots=True)
class Served:
    """The current version, any experiment, and the version that it tests. Replaced as a whole."""

    current: Ranker
    variant: Ranker | None = None
    experiment: Experiment | None = None

    @property
    def rankers(self) -> list[Ranker]:
        return [self.current] if self.variant is None else [self.current, self.variant]


@dataclass(frozen=True, slots=True)
class _Loaded:
    """A ranker that doesn't serve yet, with the records that it has, and those it embedded anew."""

    ranker: Ranker
    records: dict[str, bytes]
    renewed: dict[str, ItemRecord]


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
        self._refused: tuple[object, float] = None, -float("inf")
        self._failure = "", -float("inf")  # why the bucket could not be read, and when
        replica.on_change = self._follow
        first = self._load(self._look().current())
        self.served = Served(first.ranker)
        self._serve(self.served, first)
        with suppress(BundleError, BucketError):  # a variant that can't be loaded stops no start
            self.reload()

    @property
    def ranker(self) -> Ranker:
        return self.served.current

    @property
    def lag(self) -> float:
        """Seconds by which the next look at the model directory is overdue."""
        return max(time.monotonic() - self._looked_at - self._settings.model_poll_seconds, 0)

    def check(self) -> None:
        """Fail at once while the bucket is known to be down."""
        cause, when = self._failure
        if when > max(self._looked_at, time.monotonic() - _DOWN_SECONDS):
            raise BucketError(cause)

    def reload(self) -> Ranker:
        """Serve the directory's current version and experiment. On an error, the old go on."""
        with self._loading:
            directory = self._look()
            wanted, what = _wanted(directory), "current version"
            try:
                # In this order, since a promotion activates before it ends the experiment.
                experiment, version = wanted[0], directory.current()
                if version != self.ranker.bundle.version:
                    self._swap_in(version)
                what = "experiment"
                if isinstance(experiment, BundleError):
                    raise experiment
                self._test(None if experiment and experiment.variant == version else experiment)
                return self.ranker
            except Exception as error:  # whatever a bundle does, it mustn't stop the service
                self._refused = repr(wanted), time.monotonic()
                self._metrics.model_loads.labels("refused").inc()
                message = f"still serving {self.ranker.bundle.version}: {error}"
                unforeseen = not isinstance(error, TigonError)
                logger.error("Refused the %s; %s", what, message, exc_info=unforeseen)
                refusal = BucketError if isinstance(error, BucketError) else BundleError
                raise refusal(message) from error

    def is_outdated(self) -> bool:
        """Tell whether the directory names another version or experiment that is worth trying."""
        experiment, version = wanted = _wanted(self._look())
        refused, when = self._refused
        if repr(wanted) == refused and time.monotonic() - when < _RETRY_REFUSED_SECONDS:
            return False
        if isinstance(experiment, Experiment) and experiment.variant == version:
            experiment = None
        return (experiment, version) != (self.served.experiment, self.ranker.bundle.version)

    def _look(self) -> ModelDirectory:
        try:
            seen = self._directory.storage.look()
        except BucketError as error:
            self._failure = str(error), time.monotonic()
            raise
        self._looked_at: float = time.monotonic()
        return ModelDirectory(seen)

    def _swap_in(self, version: str) -> None:
        variant = self.served.variant
        if variant is not None and variant.bundle.version == version:
            self._serve(Served(variant))  # a promotion loads nothing
        else:
            loaded = self._load(version)
            self._serve(replace(self.served, current=loaded.ranker), loaded)
        self._metrics.model_loads.labels("loaded").inc()

    def _test(self, experiment: Experiment | None) -> None:
        if experiment != self.served.experiment and self.served.experiment is not None:
            self._serve(Served(self.ranker))
        if experiment is None or self.served.experiment is not None:
            return
        if experiment.variant is None:
            self._serve(Served(self.ranker, None, experiment))
        else:
            loaded = self._load(experiment.variant)
            self._serve(Served(self.ranker, loaded.ranker, experiment), loaded)
            self._metrics.model_loads.labels("loaded").inc()

    def _load(self, version: str) -> _Loaded:
        settings, replica = self._settings, self._replica
        ranker = Ranker(
            at_low_priority(lambda: self._directory.load(version, settings.event_kinds)),
            engine=settings.engine,
            device=settings.device,
            threads=settings.threads,
            max_cold_age=settings.max_cold_age,
        )
        ranker.embedder.load()
        # The slow part works on a copy, so that edits go on reaching the old ranker meanwhile.
        with replica.lock:
            loaded = dict(replica.records)
        renewed = load_records(ranker, loaded)
        ranker.warm_up()
        for warning in summarise_warnings(ranker, loaded):
            logger.warning("Stored %s", warning)
        return _Loaded(ranker, loaded, renewed)

    def _serve(self, served: Served, new: _Loaded | None = None) -> None:
        replica = self._replica
        replaced = [each for each in self.served.rankers if each not in served.rankers]
        with self._feed.switching_to(*served.rankers), replica.lock:
            if new is not None:
                _apply(new.ranker, difference(new.records, replica.records))
            self._feed.reads_memberships = served.experiment is not None
            self.served = served
        if replaced:
            threading.Thread(target=_retire, args=(replaced,), name="retire", daemon=True).start()
        version = served.current.bundle.version
        logger.info("Serving version %s with %d stored items", version, len(replica.records))
        if experiment := served.experiment:
            logger.info("Testing %s on %g%% of users", experiment.label, 100 * experiment.share)
        if new is not None and new.ranker is served.current:
            self._keep_embeddings(new.renewed)

    def _follow(self, changes: Mapping[str, bytes | None]) -> None:
        held = self._replica.records
        for ranker in self.served.rankers:
            if ranker.embedder.takes_vectors:
                _apply(ranker, changes)
                continue
            # Else a worker still on the old encoder would redo what `_keep_embeddings` replaced.
            edits = {
                key: encoded
                for key, encoded in changes.items()
                if not (encoded and key in held)
                or not _same_but_for_embedding(decode(key, encoded), decode(key, held[key]))
            }
            _apply(ranker, edits)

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


def _wanted(directory: ModelDirectory) -> tuple[Experiment | BundleError | None, str | None]:
    experiment: Experiment | BundleError | None
    try:
        experiment = read_experiment(directory.storage)
    except BundleError as error:
        experiment = error
    try:
        return experiment, directory.current()
    except BundleError:
        return experiment, None


def _retire(rankers: list[Ranker]) -> None:
    """Be their last holder: freeing one deletes its files, which no request should wait for."""
    time.sleep(_RETIRING_SECONDS)
    rankers.clear()
    gc.collect()  # their arrays may hang on a reference cycle


def _apply(ranker: Ranker, changes: Mapping[str, bytes | None]) -> None:
    records = [decode(key, encoded) for key, encoded in changes.items() if encoded]
    removed = [key for key, encoded in changes.items() if encoded is None]
    if changes:
        ranker.catalogue.apply(ranker.catalogue.prepare(records, removed))


def _same_but_for_embedding(one: ItemRecord, other: ItemRecord) -> bool:
    bare = replace(one, embedding=None, encoder=None), replace(other, embedding=None, encoder=None)
    # As text, because Python takes True for 1 and a filter doesn't.
    return repr(bare[0]) == repr(bare[1])
