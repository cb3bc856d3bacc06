from collections.abc import Mapping

from tigon_models.arrays import Floats, Ints
from tigon_models.query import Source
from tigon_models.ranking.request import Request
from tigon_models.ranking.snapshot import Snapshot

class FeatureTable:
    def __init__(self, columns: Mapping[str, int], values: Floats) -> None: ...
    @property
    def columns(self) -> Mapping[str, int]: ...
    @property
    def values(self) -> Floats:
        """[features, candidates]"""
    def __getitem__(self, name: str, /) -> Floats: ...

class Candidates:
    beam: tuple[Ints, Floats] | None  # rows and log-probabilities, eligible or not
    scores: Floats
    def __init__(self, request: Request, query: Floats, model: Snapshot) -> None: ...
    @property
    def request(self) -> Request: ...
    @property
    def query(self) -> Floats:
        """The network's unit vector for the history."""
    def __len__(self) -> int: ...
    def add(self, rows: Ints, source: Source) -> None:
        """Add those that are eligible. An earlier row keeps its position and its source."""
    @property
    def rows(self) -> Ints: ...
    @property
    def items(self) -> Ints:
        """The candidates' item indexes, by which the counts know them."""
    def source(self, position: int) -> Source: ...
    @property
    def retrieved(self) -> int:
        """How many rows the mode's own sources found. Those that a boost brought in follow."""
    @property
    def beam_log_probabilities(self) -> Floats:
        """Of the first rows, which the beam found."""
    @property
    def features(self) -> FeatureTable: ...
