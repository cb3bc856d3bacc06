from collections.abc import Mapping, Sequence

from tigon_models.arrays import Floats, Ints
from tigon_models.networks.architecture import Dimensions, NetworkConfig

class Encoder:
    def __init__(
        self, weights: Mapping[str, Floats], config: NetworkConfig, dimensions: Dimensions
    ) -> None: ...
    def __call__(
        self, vectors: Floats, codes: Ints, gaps: Ints, segments: Ints, request: Ints
    ) -> tuple[Floats, Floats]: ...

class SidHead:
    def __init__(
        self,
        weights: Mapping[str, Floats],
        config: NetworkConfig,
        dimensions: Dimensions,
        warm_codes: Ints,
    ) -> None: ...
    def generate(self, states: Floats, widths: Sequence[int]) -> tuple[Ints, Floats]: ...
    def score(self, states: Floats, rows: Ints) -> Floats: ...
