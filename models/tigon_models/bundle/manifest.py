"""What a bundle says about itself."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from tigon_models.arrays import Floats, Mask
from tigon_models.kinds import EventKinds
from tigon_models.networks.architecture import Dimensions, NetworkConfig
from tigon_models.networks.gaps import GapScheme
from tigon_models.query import Mode


@dataclass(frozen=True, kw_only=True)
class EmbeddingSource:
    """Where item embeddings come from: an encoder, the catalogue itself, or nowhere."""

    kind: Literal["onnx", "hashed", "given", "none"]
    name: str
    fingerprint: str  # equal only where the same attributes give the same embedding
    width: int
    text_columns: Sequence[str] = ()
    max_tokens: int = 0
    column_names: bool = True
    with_hashed: bool = False
    strips_html: bool = False  # a bundle of format 1 was trained on the markup too


@dataclass(frozen=True, kw_only=True)
class RankingDefaults:
    """What a query gets for the fields that it leaves out."""

    mode: Mode
    beam: int
    level_widths: Sequence[int] | None  # of the default beam; otherwise every level has `beam`
    exclude_seen: bool


@dataclass(frozen=True, kw_only=True)
class EventScheme:
    """How the training log's events were read, and so how a request's are."""

    types: Sequence[str] = ()  # case-folded; those of interest first, each by how common it is
    ties: Literal["basket", "sequence"] = "sequence"
    kinds: EventKinds = field(default_factory=EventKinds)
    log_kinds: Sequence[str] = ("view",)  # the labels of those that the log had
    top_rating: float | None = None  # the log's highest; None if no rating was read

    def is_middling(self, ratings: Floats) -> Mask:
        """Mark the ratings that are nearer to the middle of the scale than to its top."""
        middle, top = self.kinds.dislike_below, self.top_rating
        return ratings < (-math.inf if middle is None or top is None else (middle + top) / 2)

    @classmethod
    def from_json(cls, **values: Any) -> "EventScheme":
        values["kinds"] = EventKinds(**values.get("kinds", {}))
        return cls(**values)


@dataclass(frozen=True, kw_only=True)
class Hybrid:
    """The hybrid mode's candidate sources and features, by name. Its re-ranker is in the arrays."""

    sources: Sequence[str]
    features: Sequence[str]
    cold_offset: float
    popular_half_life: str  # of the trend that ranks for an empty history
    shift_range: Sequence[float] = (-0.5, 1.0)  # of the shifts that the re-ranker knows


@dataclass(frozen=True, kw_only=True)
class ShownWeights:
    """What was fitted on shown lists. The defaults serve a model that has had none."""

    discount: float = 0.5  # for each look that the user gave an item without a click
    click_rate: float = 1.0
    features: Sequence[str] = ()  # of the re-ranker of given candidates, which is in the arrays


@dataclass(frozen=True, kw_only=True)
class Manifest:
    recipe: str
    created_at: int
    item_count: int
    warm_count: int  # the first rows, in trie order; the catalogue's cold items follow
    network: NetworkConfig
    dimensions: Dimensions
    gaps: GapScheme
    events: EventScheme
    embedding: EmbeddingSource
    coder: str
    trie_nodes: Sequence[int]
    trie_fanouts: Sequence[int]
    defaults: RankingDefaults
    hybrid: Hybrid
    trained_on: dict[str, Any]
    metrics: dict[str, Any]
    together_features: Sequence[str] = ()  # of `/together`'s scorer, if one was fitted
    shown: ShownWeights = ShownWeights()

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "Manifest":
        parts: dict[str, Callable[..., Any]] = {
            "network": NetworkConfig,
            "dimensions": Dimensions,
            "gaps": GapScheme,
            "events": EventScheme.from_json,
            "embedding": EmbeddingSource,
            "defaults": RankingDefaults,
            "hybrid": Hybrid,
            "shown": ShownWeights,
        }
        values = {"shown": {}} | values
        return cls(**values | {name: part(**values[name]) for name, part in parts.items()})


def modes_of(network: NetworkConfig) -> tuple[Mode, ...]:
    """The modes that a network's heads can serve, the best first."""
    if network.sid_head and network.dense_head:
        return "hybrid", "liger", "generative", "dense"
    return ("generative",) if network.sid_head else ("dense",)
