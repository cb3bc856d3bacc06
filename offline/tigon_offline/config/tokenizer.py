"""The tokenizer's settings: the `[tokenizer]` table of a training config."""

import math
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from tigon_offline.config.settings import Settings

RESID_PREFIX_ITEMS = 19


class TokenizerConfig(Settings):
    """Any quantizer (`kind`) works with either `source`."""

    kind: Literal["kmeans", "rqvae", "gaoq"] = "kmeans"
    """The quantizer: residual k-means, LIGER's RQ-VAE or ChronoSID's GAOQ."""
    source: Literal["text", "famae"] = "text"
    """What is quantized: text (or given) embeddings, or those that TA-FAMAE learns from the log."""
    neighbour_weight: float = Field(2.0, ge=0)
    """How far a warm item's text embedding moves towards those of the items it occurs with."""
    sizes: tuple[PositiveInt, ...] | None = Field(None, min_length=1)
    """Codes at each level but the last, which is as large as needed. Unset: follows the items."""
    max_per_prefix: PositiveInt = 63
    """How many trained items may share a prefix. The last level has at most one code more."""
    kmeans_iterations: PositiveInt = 20
    """Rounds of each k-means, in residual k-means and in GAOQ."""
    balance_second_level: bool = False
    """GAOQ: balance the sub-clusters too, as ReSID does."""
    gaoq_prefix_items: PositiveInt = RESID_PREFIX_ITEMS
    """About how many items share GAOQ's first two codes, unless `sizes` is set. 1: as few as
    RQ-VAE's sizes allow."""
    anchor_rounds: NonNegativeInt = 0
    """GAOQ: how often the anchors are turned to fit their matches. With 0 they stay random."""

    rqvae_levels: int = Field(3, ge=1, le=4)
    """How many codebooks there are, unless `sizes` is set."""
    rqvae_steps: PositiveInt | None = None
    """Unset: 200 passes over the items, between 200 and 5,000 steps."""
    rqvae_batch_size: PositiveInt = 1024
    rqvae_hidden: tuple[PositiveInt, ...] = (512, 256)
    """The encoder's hidden widths, mirrored in the decoder."""
    rqvae_width: PositiveInt = 128
    """The width of a codeword."""
    commitment_weight: float = Field(0.25, ge=0)

    famae_steps: PositiveInt | None = None
    """Unset: 20 passes over the log, between 200 and 20,000 steps."""
    famae_batch_size: PositiveInt = 256
    famae_rate: PositiveFloat = 1e-3
    famae_width: int = Field(128, gt=0, multiple_of=4)
    """The width of each field's embedding, and of the encoder, which has four heads."""
    famae_layers: PositiveInt = 2
    famae_history: PositiveInt = 32
    """How many events before the target the encoder sees."""
    famae_negatives: PositiveInt = 8192
    """A field with more values than this gets a sampled softmax, with this many negatives."""
    time_loss_weight: float = Field(0.1, ge=0)
    """The weight of the gap regression: 0 is ReSID's FAMAE, 0.1 is ChronoSID's TA-FAMAE."""

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        if self.sizes and self.kind == "gaoq" and len(self.sizes) != 2:
            raise ValueError("GAOQ takes two sizes, such as [32, 40]; the third follows from them")
        if self.sizes and math.prod(self.sizes) >= 2**48:
            raise ValueError("sizes allow too many prefixes: use fewer or smaller levels")
        return self
