"""What a feature is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar

from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.model import Model

Columns = Iterable[Any]


class Feature(ABC):
    names: ClassVar[tuple[str, ...]]  # bundles store them, so a name's meaning never changes

    def __init__(self, model: Model) -> None:
        self.model = model

    @abstractmethod
    def __call__(self, table: Candidates) -> Columns:
        """Return a column for each name: a value for each of `table.rows`, or one for all.

        One array, [names, rows] or [names, 1], is quicker than a list.

        The scorer is a neural network, so counts and times do best as logarithms.
        """
