"""What a bundle says about itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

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

    types: Sequence[str] = ()  # case-folded; the first, the commonest, stands in for any other
    ties: Literal["basket", "sequence"] = "sequence"
    kinds: EventKinds = field(default_factory=EventKinds)

    @classmethod
    def from_json(cls, **values: Any) -> "EventScheme":
        return cls(**values | {"kinds": EventKinds(**values.get("kinds", {}))})


@dataclass(frozen=True, kw_only=True)
class Hybrid:
    """The hybrid mode's candidate sources and features, by name, and its scorer."""

    sources: Sequence[str]
    features: Sequence[str]
    scorer: Literal["reranker", "linear"]  # the re-ranker's weights are among the arrays
    weights: Sequence[float] = ()  # the linear scorer's, where `now` is unknown
    weights_with_now: Sequence[float] = ()
    cold_offset: float
    popular_half_life: str | None  # for an empty history; None is the training log's popularity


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

    @property
    def is_format_1(self) -> bool:
        """Whether the first release trained it, so that its lists must stay what they were."""
        return self.hybrid.scorer == "linear"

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
        }
        return cls(**values | {name: part(**values[name]) for name, part in parts.items()})


def modes_of(network: NetworkConfig) -> tuple[Mode, ...]:
    """The modes that a network's heads can serve, the best first."""
    if network.sid_head and network.dense_head:
        return "hybrid", "liger", "generative", "dense"
    return ("generative",) if network.sid_head else ("dense",)
