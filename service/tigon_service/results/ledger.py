"""One process's results: it counts lists in memory, stores them later, and credits events."""

import logging
import os
import secrets
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from itertools import count

from tigon_models.query import Recommendation, Selection
from tigon_service.errors import StoreError
from tigon_service.events.event import Event
from tigon_service.events.feed import EventFeed, Receipt
from tigon_service.events.stores.appending import user_hashes
from tigon_service.events.stores.tallies import BUCKETS, Exposure, Increment, Tallies, TallyBatch
from tigon_service.monitoring.metrics import Metrics
from tigon_service.results.credits import Credit, attribute
from tigon_service.results.enrolment import MAX_WAITING_USERS, Assignment, Newcomers
from tigon_service.results.ids import Origin, make_id
from tigon_service.results.tables import (
    NO_LIST,
    NO_PLACEMENT,
    OTHER_PLACEMENT,
    OWN_PLACEMENTS,
    REPORTED,
    increments,
    today,
)
from tigon_service.settings import Settings

logger = logging.getLogger(__name__)

FLUSH_SECONDS = 1.0
MAX_PLACEMENT_BYTES = 96  # so that an ID stays well within the limit on IDs
_ROWS_A_BATCH = 1_000


class Ledger:
    """Thread-safe. `serve` never waits for the store."""

    def __init__(self, settings: Settings, metrics: Metrics | None = None) -> None:
        self._settings = settings
        self._metrics = metrics
        self._placements = {NO_PLACEMENT, OTHER_PLACEMENT}
        self._lists: dict[Origin, int] = defaultdict(int)
        self._exposures: set[Exposure] = set()
        self._noting, self._flushing = threading.Lock(), threading.Lock()
        self._unsent: deque[TallyBatch] = deque()
        self._writer, self._numbers = secrets.token_hex(8), count(1)
        self._is_failing = False
        self.newcomers = Newcomers()

    def serve(
        self, answer: Recommendation, selection: Selection, assignment: Assignment | None = None
    ) -> None:
        """Give an answer its ID, and count it if it is shown. A holdout's is emptied."""
        if assignment is not None and assignment.treatment == "holdout":
            answer.items, answer.fallback, answer.holdout = [], False, True
        version, name = answer.model_version, selection.placement or NO_PLACEMENT
        if name in OWN_PLACEMENTS:
            answer.recommendation_id = make_id(Origin(version, name, today()))
            return
        name = NO_LIST if answer.holdout else self._counted_as(name, answer.warnings)
        origin, exposure = Origin(version, name, today()), None
        if assignment is not None and assignment.is_counted:
            experiment, arm, user_id, *_ = assignment
            number, user_hash = user_hashes(user_id)
            origin = Origin(version, name, today(), experiment.id, arm * BUCKETS + number % BUCKETS)
            if assignment.newcomer is not None:
                self.newcomers.add(assignment)
            if experiment.format == 1:  # it goes on counting its users as it began to
                exposure = Exposure(experiment.id, arm, user_hash)
        answer.recommendation_id = make_id(origin)
        if not selection.shown:
            return
        with self._noting:
            self._lists[origin] += 1
            if exposure is not None and len(self._exposures) < MAX_WAITING_USERS:
                self._exposures.add(exposure)
        if self._metrics is not None and not answer.holdout:
            self._metrics.lists(name, version).inc()

    def origin_of_reported(self, placement: str | None, warnings: list[str]) -> Origin:
        """Return what a site's own list counts as."""
        return Origin(REPORTED, self._counted_as(placement or NO_PLACEMENT, warnings), today())

    def count(self, origin: Origin) -> None:
        """Count a site's own list."""
        with self._noting:
            self._lists[origin] += 1

    def record(self, feed: EventFeed, events: Sequence[Event]) -> Receipt:
        """Store and count events, and credit the new ones to the lists that led to them."""
        found = attribute(events, feed.store, feed.recorder, self._settings, feed.kinds)
        new = feed.append(found.events, found.for_store())
        if (metrics := self._metrics) is not None:
            for place, credit in found.credits.items():
                if new[place]:
                    self._show(metrics, credit)
            refused = [place for places in found.refused.values() for place in places]
            metrics.uncredited_events.inc(sum(new[place] for place in refused))
        receipt = feed.acknowledge(events, new)
        receipt.warnings += found.warnings()
        return receipt

    def flush(self, tallies: Tallies) -> None:
        """Store the lists counted so far. After a StoreError, the next call loses none."""
        with self._flushing:
            self._send(tallies)  # what may have been stored already goes again as it was
            with self._noting:
                lists, self._lists = self._lists, defaultdict(int)
                exposures, self._exposures = list(self._exposures), set()
            # With the process, since a forked copy would repeat this one's numbers.
            rows, writer = _merged(lists), f"{self._writer}-{os.getpid()}"
            for start in range(0, max(len(rows), len(exposures)), _ROWS_A_BATCH):
                part = slice(start, start + _ROWS_A_BATCH)
                batch = TallyBatch(writer, next(self._numbers), rows[part], exposures[part])
                self._unsent.append(batch)
            self._send(tallies)

    def try_flush(self, tallies: Tallies) -> None:
        try:
            self.flush(tallies)
            self._is_failing = False
        except StoreError as error:
            if not self._is_failing:
                logger.warning("The counts of lists served wait for the store: %s", error)
            self._is_failing = True

    def _send(self, tallies: Tallies) -> None:
        while self._unsent:
            tallies.add(self._unsent[0])
            self._unsent.popleft()

    def _counted_as(self, name: str, warnings: list[str]) -> str:
        if name not in self._placements and (fault := self._admit(name)):
            warnings.append(f"placement: {fault}, so it counts as {OTHER_PLACEMENT!r}")
            return OTHER_PLACEMENT
        return name

    def _admit(self, name: str) -> str | None:
        """Let a name be a label from now on, or return why not."""
        if not name.isprintable() or len(name.encode()) > MAX_PLACEMENT_BYTES:
            return f"not printable, or over {MAX_PLACEMENT_BYTES} bytes"
        with self._noting:
            if len(self._placements - {name}) - 2 >= (limit := self._settings.max_placements):
                return f"{limit} other names are in use (TIGON_MAX_PLACEMENTS)"
            self._placements.add(name)
        return None

    def _show(self, metrics: Metrics, credit: Credit) -> None:
        (version, name, *_), kind, value, _ = credit
        if name == NO_LIST:
            return
        if name not in self._placements and self._admit(name):
            name = OTHER_PLACEMENT
        metrics.credited_events(name, version, kind).inc()
        if value:  # a counter can't fall
            metrics.credited_value(name, version, "purchase" if value > 0 else "return").inc(
                abs(value)
            )


def _merged(lists: dict[Origin, int]) -> list[Increment]:
    sums: Counter[tuple[str, str, str]] = Counter()
    for origin, served in lists.items():
        for table, field, _, overflow in increments(origin, "lists", served):
            sums[table, field, overflow] += served
    return [Increment(table, field, n, overflow) for (table, field, overflow), n in sums.items()]
