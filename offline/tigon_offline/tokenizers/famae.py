"""TA-FAMAE: item embeddings learned by restoring masked fields (ChronoSID, section 4.1)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from tigon_models.arrays import Floats, Ints, Mask
from tigon_models.errors import InputError
from tigon_models.semantic_ids.quantizers import FieldEmbeddings
from tigon_offline.config.tokenizer import TokenizerConfig
from tigon_offline.data.dataset import Log
from tigon_offline.runtime.precision import autocast
from tigon_offline.tokenizers.steps import Budget, Curves, optimise, seeded

UNKNOWN, MASK = -1, -2  # the last two rows of each field's table
UNKNOWN_RATE = 0.03  # how often an input is shown as unknown, so that this row is learned


@dataclass(frozen=True)
class Windows:
    """Targets and the events before them, newest first, so that column 0 is the target."""

    items: Ints  # [batch, length]
    padding: Mask  # [batch, length]
    log_gaps: Floats  # [batch], log(1 + the seconds since the visit before the target's)


def log_gaps(log: Log, targets: Ints) -> Floats:
    """Return the regression's targets (equations 12 and 14): [targets]."""
    gaps = log.timestamps[targets] - log.timestamps[log.visit_starts[targets] - 1]
    return np.asarray(np.log1p(gaps), dtype=np.float32)


def iter_windows(
    log: Log, history: int, batch_size: int, rng: np.random.Generator
) -> Iterator[Windows]:
    """Yield batches of similar length for ever. Each event with a past is a target once a pass.

    That past stops before its basket. A return is no target.
    """
    earlier = log.positions[log.visit_starts]
    context = np.minimum(earlier, history) * ~log.returns
    while True:
        targets = rng.permutation(np.flatnonzero(context))
        targets = targets[context[targets].argsort(kind="stable")]
        for start in rng.permutation(np.arange(0, len(targets), batch_size)):
            batch = targets[start : start + batch_size]
            back = np.arange(context[batch].max() + 1)
            padding = back > context[batch, None]
            before = log.visit_starts[batch, None] - back
            events = np.where(padding | (back == 0), batch[:, None], before)
            yield Windows(log.items[events], padding, log_gaps(log, batch))


def draw_masks(batch: int, fields: int, rng: np.random.Generator) -> Mask:
    """Choose each target's masked fields, their number uniform in 1..fields: [batch, fields]."""
    counts = rng.integers(1, fields + 1, size=(batch, 1))
    return np.asarray(rng.random((batch, fields)).argsort(axis=1) < counts)


class EncoderLayer(nn.Module):
    """A pre-norm bidirectional layer, which can compute the first positions' states alone."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = nn.MultiheadAttention(width, num_heads=4, batch_first=True)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.dropout = nn.Dropout(0.1)

    def forward(self, states: Tensor, padding: Tensor, wanted: int) -> Tensor:
        """[batch, length, width] -> [batch, wanted, width]."""
        normed = self.norm(states)
        attended, _ = self.attention(normed[:, :wanted], normed, normed, padding)
        states = states[:, :wanted] + self.dropout(attended)
        return torch.add(states, self.dropout(self.feed_forward(states)))


class FAMAE(nn.Module):
    def __init__(self, sizes: Sequence[int], mean_log_gap: float, config: TokenizerConfig) -> None:
        super().__init__()
        width = config.famae_width
        self.sizes, self.config = list(sizes), config
        self.tables = nn.ParameterList(0.02 * torch.randn(size + 2, width) for size in sizes)
        self.positions = nn.Parameter(0.02 * torch.randn(config.famae_history + 1, width))
        self.input_norm = nn.Sequential(nn.LayerNorm(width), nn.Dropout(0.1))
        self.layers = nn.ModuleList(EncoderLayer(width) for _ in range(config.famae_layers))
        self.output_norm = nn.LayerNorm(width)
        self.log_scales = nn.Parameter(torch.full((len(sizes),), math.log(10.0)))
        self.gap_head = nn.Linear(width, 1)
        nn.init.constant_(self.gap_head.bias, mean_log_gap)

    def encode(self, values: Tensor, padding: Tensor) -> Tensor:
        """Return the state at the target: [batch, length, fields] -> [batch, width]."""
        states = self.positions[: values.shape[1]]
        for field, table in enumerate(self.tables):
            states = states + F.embedding(values[..., field] % len(table), table)
        states = self.input_norm(states)
        for layer in self.layers:
            states = layer(states, padding, 1 if layer is self.layers[-1] else values.shape[1])
        return torch.squeeze(self.output_norm(states), dim=1)

    def field_loss(self, field: int, states: Tensor, answers: Tensor) -> Tensor:
        """Sum the cosine softmax's cross-entropy over the rows (equations 10 and 11)."""
        table, size = self.tables[field], self.sizes[field]
        if size > self.config.famae_negatives:
            drawn = torch.randperm(size, device=answers.device)[: self.config.famae_negatives]
            rows, places = torch.cat([answers, drawn]).unique(return_inverse=True)
            candidates, answers = F.embedding(rows, table), places[: len(answers)]
        else:
            candidates = table[:size]
        queries = self.log_scales[field].exp() * F.normalize(states, dim=1)
        logits = queries @ F.normalize(candidates, dim=1).T
        return F.cross_entropy(logits.float(), answers, reduction="sum")

    def forward(
        self, values: Tensor, padding: Tensor, masks: Tensor, gaps: Tensor
    ) -> dict[str, Tensor]:
        """Return the objective (equation 15) and its parts. Column 0 of `values` is the target."""
        shown = values.masked_fill(torch.rand_like(values.float()) < UNKNOWN_RATE, UNKNOWN)
        shown[:, 0] = shown[:, 0].masked_fill(masks, MASK)
        # A GPU is waited for to learn how many rows a mask has, so all are found at once.
        masked = masks.T.nonzero()[:, 1].split(masks.sum(dim=0).tolist())
        with autocast(values.device):
            states = self.encode(shown, padding).float()
            per_field = [
                self.field_loss(field, states.index_select(0, rows), values[rows, 0, field])
                for field, rows in enumerate(masked)
            ]
        features = torch.stack(per_field).sum() / len(values)
        if not self.config.time_loss_weight:
            return {"loss": features}
        time = F.mse_loss(self.gap_head(states)[:, 0], gaps)
        loss = features + self.config.time_loss_weight * time
        return {"loss": loss, "features": features, "time": time}


def fit_famae(
    log: Log,
    fields: Ints,
    field_sizes: Sequence[int],
    config: TokenizerConfig,
    rng: np.random.Generator,
    device: torch.device,
    budget: Budget,
) -> tuple[Floats, FieldEmbeddings, Curves]:
    """Return the items' embeddings, the tables that embed a new item, and the loss curves.

    `log.items` are rows of `fields`: [items, fields]. The item ID is added as the first field.
    """
    targets = np.flatnonzero(log.has_history & ~log.returns)
    if not len(targets):
        raise InputError('No user has two events to learn from: set tokenizer.source to "text".')
    numbered = [_renumber(column) for column in (np.arange(len(fields)), *fields.T)]
    vocabularies = [vocabulary for vocabulary, _ in numbered]
    values = np.stack([rows for _, rows in numbered], axis=1)
    batches = iter_windows(log, config.famae_history, config.famae_batch_size, rng)
    steps = config.famae_steps or min(max(20 * len(targets) // config.famae_batch_size, 200), 20000)

    with seeded(rng, device):
        sizes = [len(vocabulary) for vocabulary in vocabularies]
        model = FAMAE(sizes, float(log_gaps(log, targets).mean()), config).to(device)

        def next_losses() -> dict[str, Tensor]:
            batch = next(batches)
            masks = draw_masks(len(batch.items), len(sizes), rng)
            inputs = values[batch.items], batch.padding, masks, batch.log_gaps
            tensors = (torch.from_numpy(each).to(device, non_blocking=True) for each in inputs)
            return dict(model(*tensors))

        curves = optimise(
            model,
            next_losses,
            steps=steps,
            rate=config.famae_rate,
            weight_decay=0.01,
            budget=budget,
        )

    tables = [table.numpy(force=True) for table in model.tables]
    embeddings = np.hstack([table[rows] for table, rows in zip(tables, values.T, strict=True)])
    by_value = tuple(map(_by_value, tables[1:], vocabularies[1:], field_sizes))
    return embeddings, FieldEmbeddings(tables[0][UNKNOWN].copy(), by_value), curves


def _renumber(column: Ints) -> tuple[Ints, Ints]:
    """Number values by first use, so that those of cold items leave no trace in training."""
    distinct, first, rows = np.unique(column, return_index=True, return_inverse=True)
    order = first.argsort()
    return distinct[order], order.argsort()[rows]


def _by_value(table: Floats, vocabulary: Ints, size: int) -> Floats:
    rows = np.full(size + 1, UNKNOWN)
    rows[vocabulary] = np.arange(len(vocabulary))
    return table.take(rows, axis=0)
