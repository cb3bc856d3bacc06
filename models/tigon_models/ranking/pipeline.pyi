from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

from tigon_models.arrays import Floats, Ints
from tigon_models.engines.base import Encoding
from tigon_models.query import Source
from tigon_models.ranking.candidates import Candidates, FeatureTable
from tigon_models.ranking.model import Model
from tigon_models.ranking.stopwatch import Stopwatch

class CandidateSource:
    label: ClassVar[Source]  # an answer's `source`, for the items that this one found first
    def __init__(self, model: Model) -> None: ...
    @property
    def model(self) -> Model: ...
    def prepare(self, tables: Sequence[Candidates], encoding: Encoding) -> None:
        """Do what is quicker for a whole batch, before any source runs."""
    def applies(self, table: Candidates) -> bool:
        """Whether to run for a request. It is asked before any source runs."""
    def find(self, table: Candidates) -> Ints:
        """A source in Python has this, and returns rows. Those not eligible are dropped."""

class Feature:
    names: ClassVar[tuple[str, ...]]  # bundles store them, so a name's meaning never changes
    def __init__(self, model: Model) -> None: ...
    @property
    def model(self) -> Model: ...
    def __call__(self, table: Candidates) -> Iterable[Any]:
        """A feature in Python has this, and returns a column for each name: a value for each of
        `table.rows`, or one for all. The scorer is a network, so counts do best as logarithms."""

class Scorer:
    features: Sequence[str]
    def __call__(self, table: Candidates, features: FeatureTable) -> Floats:
        """A scorer in Python has this. `features` may be of the first candidates alone."""
    def rescore(self, table: Candidates, values: Floats) -> Floats:
        """Score the first candidates as if they had other values: [features, those]."""

class FeatureSet:
    def __init__(self, features: Sequence[Feature], names: Sequence[str]) -> None:
        """It keeps the named columns of those that the features give."""
    def __call__(self, table: Candidates) -> FeatureTable: ...

class Pipeline:
    def __init__(
        self, sources: Sequence[CandidateSource], features: FeatureSet, scorer: Scorer
    ) -> None: ...
    @property
    def sources(self) -> tuple[CandidateSource, ...]: ...
    @property
    def features(self) -> FeatureSet: ...
    @property
    def scorer(self) -> Scorer: ...
    def run(
        self,
        tables: Sequence[Candidates],
        encoding: Encoding,
        watch: Stopwatch,
        scores: bool = True,
    ) -> None:
        """Fill each table with its candidates and, with `scores`, their features and scores."""
