"""Every setting of a training run. The defaults are the `tigon` recipe's."""

from dataclasses import asdict
from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from tigon_models.bundle.manifest import modes_of
from tigon_models.context import MAX_CONTEXT_VALUES
from tigon_models.engines.base import DeviceName
from tigon_models.networks.architecture import NetworkConfig
from tigon_models.query import Mode
from tigon_models.timestamps import DAY, HOUR, MINUTE
from tigon_offline.config.input import InputOptions
from tigon_offline.config.settings import Settings
from tigon_offline.config.tokenizer import TokenizerConfig

FINE_EDGES = (
    *(MINUTE, 10 * MINUTE, HOUR, 6 * HOUR),
    *(days * DAY for days in (1, 3, 7, 14, 30, 60, 120, 240, 480)),
)


class SplitConfig(Settings):
    kind: Literal["none", "leave-one-out", "time"] = "none"
    """What is held out for testing: nothing, each user's last event, or the log's end."""
    test_share: float = Field(0.1, gt=0, lt=1)
    """The share of events after the cut of a `time` split."""
    k_core: PositiveInt = 1
    """Drop users and items until each has this many events."""
    last_events: PositiveInt | None = None
    """Cut each user to this many events before splitting, as LIGER does with 20."""
    min_item_events: PositiveInt = 1
    """An item with fewer training events stays cold."""
    hidden_items: float = Field(0.0, ge=0, le=0.5)
    """Keep this share of the items out of the model altogether, to test them as new items."""


class TextConfig(Settings):
    encoder: str = "Xenova/all-MiniLM-L6-v2"
    """A sentence encoder, by hub name or folder, or `hashed`, which needs no download."""
    multilingual: bool = True
    """Change to a multilingual encoder if this one reads little. Off once an encoder is named."""
    prefix: str | None = None
    """Put before each text, such as E5's "passage: ". Unset: the encoder's default prompt."""
    column_names: bool = True
    """Whether the encoder reads each column's name before its value."""
    with_hashed: bool = False
    """Join the hashed words to the encoder's vector, so that exact matches count for more."""
    max_tokens: int = Field(64, ge=8)
    """Item text is cut to this length."""


class TrainingConfig(Settings):
    epochs: PositiveFloat | None = None
    """Unset: follows the log's size."""
    steps: PositiveInt | None = None
    """Overrides `epochs`."""
    batch_size: PositiveInt = 1024
    """Predictions a step, in each process. A small log, or one of baskets, gets fewer."""
    optimiser: Literal["adamw", "muon"] = "adamw"
    """Of the transformer's matrices. All other weights learn by AdamW."""
    learning_rate: PositiveFloat = 6e-3
    residual_rate: PositiveFloat = 0.4
    """Item and field vectors learn at this share of the rate, since they overfit first."""
    token_rate: PositiveFloat = 1.0
    """A T5's token and position tables learn at this multiple of the rate."""
    weight_decay: float = Field(0.01, ge=0)
    warm_up: float = Field(0.05, gt=0, lt=1)
    """The share of the schedule over which the learning rate rises."""
    decay: Literal["linear", "cosine"] = "linear"
    negatives: PositiveInt | None = 2048
    """Random items that join the batch's own in the dense softmax. Unset: all items."""
    logq_correction: float = Field(1.0, ge=0, le=1)
    """How fully to correct for a popular item's being a negative more often."""
    sid_weight: float = Field(1 / 3, ge=0)
    """The weight of the semantic ID's log-likelihood, against 1 for the dense loss."""
    withhold_now: float = Field(0.5, gt=0, le=1)
    """How often the request-time token is withheld."""
    mask_seen: bool = True
    """Where seen items are excluded by default, leave them out of the dense softmax too."""
    half_life: PositiveFloat | None = 0.3
    """A target's weight halves when this share of the log's events follows it. Unset: never."""
    repeat_weight: PositiveFloat = 0.5
    """The weight of a target that its user has had before, which counts predict anyway."""
    catch_up: float = Field(0.6, ge=0, le=0.9)
    """The share of the schedule after the validation events and the log's newest events join."""
    calibration_share: float = Field(0.02, ge=0, le=0.2)
    """The share of items kept out of most of the schedule, to calibrate cold items' scores."""
    patience: PositiveInt = 3
    """Stop after this many validation checks in a row that are clearly worse than the best."""
    checkpoint_seconds: float = Field(60, ge=0)


class RankingConfig(Settings):
    mode: Mode | None = None
    """Unset: the best that the network's heads can serve."""
    beam: PositiveInt = 20
    level_widths: tuple[PositiveInt, ...] | None = None
    """The default beam's width at each level. Unset: `beam` at every level."""
    exclude_seen: bool | None = None
    """Unset: true, unless the log is rich in repeats."""
    without: tuple[str, ...] = ()
    """Candidate sources and features, by name, that the hybrid mode does without."""
    examples: PositiveInt = 23_000
    """The most lists that the re-ranker is fitted on."""
    gate_visits: PositiveInt = 2000
    """The most visits on which a new model is compared with counting."""
    context_values: PositiveInt = MAX_CONTEXT_VALUES
    """The most values of one field of the context that are counted."""
    exact_search_limit: int = Field(40_000, ge=16)  # the index's 4-bit codes need 16 items
    """With more warm items than this, dense search is approximate."""


class UpdateConfig(Settings):
    epochs: PositiveFloat = 3
    """Passes over the new events, each with about as many older ones."""
    rate: PositiveFloat = 0.3
    """The share of `training.learning_rate` at which an update learns."""
    max_updates: NonNegativeInt = 24
    """A full run is due after more updates in a row than this."""
    max_placed_share: float = Field(0.25, ge=0)
    """Or once the items that updates have placed pass this share of the full run's."""
    max_new_share: float = Field(0.5, ge=0)
    """Or once the events since the full run pass this share of its own."""
    max_erased_days: float = Field(7, ge=0)
    """Or this long after a user whom the weights were trained on was erased."""


class Config(Settings):
    recipe: str = "tigon"
    size: Literal["paper", "small"] = "paper"
    """Of a paper's recipe: as published, or a network that converges on a CPU."""
    seed: NonNegativeInt = Field(0, lt=2**31)
    device: DeviceName = "auto"
    max_minutes: PositiveFloat | None = None
    """Fit the whole run, from embedding to export, into this time."""
    threads: PositiveInt | None = None
    """Unset: one for each core."""
    history: int | None = Field(None, ge=1, le=512)
    """How many visits the network reads, or events if it reads codes. Unset: follows the log."""
    gap_edges: tuple[PositiveInt, ...] = Field(FINE_EDGES, min_length=1)
    """The bounds between gap bins, in seconds."""

    input: InputOptions = InputOptions()
    split: SplitConfig = SplitConfig()
    text: TextConfig = TextConfig()
    tokenizer: TokenizerConfig = TokenizerConfig()
    network: NetworkConfig = NetworkConfig()
    training: TrainingConfig = TrainingConfig()
    ranking: RankingConfig = RankingConfig()
    update: UpdateConfig = UpdateConfig()

    @property
    def reads_text(self) -> bool:
        return self.network.text_input or self.network.dense_head or self.tokenizer.source == "text"

    @field_validator("gap_edges")
    @classmethod
    def _check_edges(cls, edges: tuple[int, ...]) -> tuple[int, ...]:
        if list(edges) != sorted(set(edges)):
            raise ValueError("must rise strictly")
        return edges

    @field_validator("network")
    @classmethod
    def _check_network(cls, network: NetworkConfig) -> NetworkConfig:
        for name, value in asdict(network).items():
            if name.endswith("dropout"):
                if not 0 <= value <= 0.95:
                    raise ValueError(f"{name} must be between 0 and 0.95")
            elif type(value) in (int, float) and not value > 0:
                raise ValueError(f"{name} must be above 0")
        if min(network.projection_widths, default=1) < 1:
            raise ValueError("projection_widths must be above 0")
        if not (network.sid_head or network.dense_head):
            raise ValueError("needs sid_head, dense_head or both")
        if not (network.code_input or network.text_input):
            raise ValueError("needs code_input, text_input or both")
        if network.detach_sid_head and not network.dense_head:
            raise ValueError("detach_sid_head leaves the encoder nothing to learn from")
        return network

    @model_validator(mode="after")
    def _check_mode(self) -> Self:
        if self.ranking.mode not in (None, *(modes := modes_of(self.network))):
            raise ValueError(f"ranking.mode: these heads serve only {', '.join(modes)}")
        return self

    @property
    def default_mode(self) -> Mode:
        return self.ranking.mode or modes_of(self.network)[0]
