"""Ways to write a file, and to see what was read from it."""

import pytest

from tigon_models.kinds import Kind
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.load import read_dataset


@pytest.fixture
def write(tmp_path):
    def write(content, name="events.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


class Reading:
    """What `read_dataset` returned, as plain values."""

    def __init__(self, events, items=None, **options):
        self.dataset, self.report = read_dataset(events, items, InputOptions(**options))
        log, self.catalogue = self.dataset.log, self.dataset.catalogue
        users, ids = log.user_ids.gather(log.users), self.catalogue.item_ids
        self.events = list(zip(users, ids.gather(log.items), log.timestamps.tolist(), strict=True))
        kinds = [0] * len(log) if log.kinds is None else log.kinds
        self.kinds = [Kind(kind).label for kind in kinds]
        self.items = dict(zip(ids, self.catalogue.iter_attributes(), strict=True))
        self.skipped = {entry.reason: entry.lines for entry in self.report.findings.skipped}
        self.decisions = "\n".join(self.report.findings.decisions)
        self.warnings = "\n".join(self.report.warnings())


@pytest.fixture(scope="session")
def read():
    return Reading
