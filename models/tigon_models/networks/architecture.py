"""The settings that shape a network. Free of torch, so that any engine can read them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """Backbone x inputs x heads. The defaults are the `tigon` recipe's."""

    backbone: Literal["causal", "t5"] = "causal"
    width: int = 128
    layers: int = 2
    decoder_layers: int | None = None  # a T5's, if not as many as its encoder's
    heads: int = 2
    head_width: int = 64
    feed_forward: int = 256
    dropout: float = 0.2
    input_dropout: float = 0.5

    code_input: bool = False
    text_input: bool = True
    field_input: bool = True
    item_residual: bool = True  # a learned vector per warm item, added to its text's
    projection: Literal["linear", "mlp"] = "linear"
    projection_widths: tuple[int, ...] = (768, 512, 256)  # of the MLP's hidden layers
    recency_input: bool = False  # a T5's: a learned vector per distance from the newest event
    gap_tokens: bool = True
    request_time: bool = True
    type_input: bool = True  # a learned vector per event type, added to the item's

    sid_head: bool = True
    dense_head: bool = True
    detach_sid_head: bool = False
    temperature: float = 0.07

    def __post_init__(self) -> None:
        object.__setattr__(self, "projection_widths", tuple(self.projection_widths))  # JSON's list


@dataclass(frozen=True, kw_only=True)
class Dimensions:
    """The sizes that follow from the data."""

    history: int
    code_sizes: Sequence[int]
    embedding_width: int
    field_sizes: Sequence[int]
    gap_token_count: int
    type_count: int = 0  # the event types and a return; 0 if the network reads neither
    pools_visits: bool = False  # whether a position, of which `history` fit, is a visit or an event
