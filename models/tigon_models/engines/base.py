"""What the ranker needs of a runtime. All arrays are NumPy's, but for an engine's own state."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Protocol

from tigon_models.arrays import Floats, Ints

EngineName = Literal["auto", "onnx", "torch"]
DeviceName = Literal["auto", "cpu", "cuda"]

WEIGHTS_FILE = "network.safetensors"
LOWEST_LOG_PROBABILITY = -1e8  # a beam below this found no item


class HistoryBatch(NamedTuple):
    """The fields of `networks.base.Histories`, which describes them."""

    vectors: Floats
    codes: Ints
    gaps: Ints
    segments: Ints
    request: Ints


class Encoding(NamedTuple):
    queries: Floats  # [batch, width], of length one
    memory: Any  # stays on the engine's device


class Engine(Protocol):
    name: str
    device: str

    def encode(self, histories: HistoryBatch) -> Encoding: ...

    def generate(self, encoding: Encoding, widths: Sequence[int]) -> tuple[Ints, Floats]:
        """Run the beam: warm rows and log-probabilities, best first, both [batch, widths[-1]]."""
        ...

    def score(self, encoding: Encoding, rows: Ints) -> Floats:
        """Return the log-probability of each warm row: [batch, n] -> [batch, n]."""
        ...

    def project(self, embeddings: Floats, fields: Ints) -> tuple[Floats, Floats]:
        """Return new items' vectors and their scaled embeddings, from [items, n] arrays."""
        ...
