from collections.abc import Mapping

from tigon_models.arrays import Floats
from tigon_models.bundle.files import Bundle
from tigon_models.ranking.pipeline import Scorer

LEADERS: int

class Sum(Scorer):
    def __init__(self, *features: str) -> None: ...

class Mlp:
    def __init__(self, arrays: Mapping[str, Floats]) -> None: ...
    def __call__(self, values: Floats) -> Floats:
        """[features, candidates] -> [candidates]."""

class Reranker(Scorer):
    def __init__(self, bundle: Bundle) -> None: ...
