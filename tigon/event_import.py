"""Adds a log to a store, oldest first, and goes on where an interrupted import of it stopped."""

from dataclasses import dataclass
from hashlib import sha256

import orjson

from tigon.event_tables import SECOND, event_batches, with_merges_and_erasures, without_stored
from tigon_models.counts.visits import Ties
from tigon_models.kinds import EventKinds
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.rows import Rows
from tigon_offline.runtime.progress import Advance
from tigon_service.events.impressions import append_events
from tigon_service.events.recorder import Recorder
from tigon_service.events.stores.base import EventStore, StreamLost
from tigon_service.results.credits import attribute
from tigon_service.settings import Settings

CHECKPOINT_NAME = "import-1"
CHECKPOINT_BATCHES = 20


@dataclass
class Imported:
    recorded: int = 0
    duplicates: int = 0
    dropped: int = 0  # by the limit on a user's events
    uncounted: int = 0  # past the hourly limit on repeats
    uncredited: int = 0


class EventImport:
    """The checkpoint only saves time: the store knows any event that is sent to it again."""

    def __init__(
        self, rows: Rows, store: EventStore, settings: Settings, findings: Findings
    ) -> None:
        self._store, self._settings = store, settings
        digest = sha256(str(settings.max_user_events).encode())
        for block in rows.blocks():
            digest.update(block.hash_rows().to_numpy().tobytes())
        self._log = digest.hexdigest()
        self.resumed_at = self._checkpoint()  # every event before this second is stored
        later = rows.filter(self.resumed_at <= SECOND) if self.resumed_at else rows
        self.done_before = len(rows) - len(later)
        self._rows = with_merges_and_erasures(later, store, findings)

    def run(self, ties: Ties, kinds: EventKinds, advance: Advance) -> Imported:
        store, settings, imported = self._store, self._settings, Imported()
        recorder = Recorder(store.shown, settings.shown_patience)
        rows, sent, has_checkpoint = without_stored(self._rows, store), 0, bool(self.resumed_at)
        for number, batch in enumerate(event_batches(rows), start=1):
            found = attribute(batch, store, recorder, settings, kinds)
            new = append_events(store, found.events, ties, found.for_store(), kinds)
            imported.recorded += sum(new)
            imported.dropped += new.dropped
            imported.uncounted += new.uncounted
            imported.uncredited += sum(map(len, found.refused.values()))
            if number % CHECKPOINT_BATCHES == 0:
                position = list(map(list, store.position()))
                self._save(log=self._log, second=batch[-1].timestamp, position=position)
                has_checkpoint = True
            advance((sent := sent + len(batch)) / len(rows), count_of(sent, "event"))
        if has_checkpoint:
            self._save(log=None)
        imported.duplicates = len(self._rows) - imported.recorded
        return imported

    def _save(self, **checkpoint: object) -> None:
        self._store.save_blob(CHECKPOINT_NAME, orjson.dumps(checkpoint))

    def _checkpoint(self) -> int:
        checkpoint = orjson.loads(self._store.load_blob(CHECKPOINT_NAME) or b"{}")
        if checkpoint.get("log") != self._log:
            return 0
        try:  # a store that has lost writes since then needs them again
            is_whole = not self._store.read(checkpoint["position"], limit=1).unreachable
        except StreamLost:
            return 0
        return int(checkpoint["second"]) if is_whole else 0
