"""Trains a paper's recipe, and ranks its held-out events on the device that it trained on.

Serving 22,000 users at each of six beams would take longer than a GPU takes to train, so this
ranks in large batches, with seen items kept. A test holds the ranks to those of the served lists.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from tigon_models.arrays import Floats, Ints
from tigon_models.engines.base import LOWEST_LOG_PROBABILITY
from tigon_models.networks.base import MASKED, Encoded
from tigon_models.networks.gaps import UNKNOWN
from tigon_models.semantic_ids.trie import fit_widths
from tigon_offline.config.schema import Config
from tigon_offline.data.dataset import Dataset
from tigon_offline.evaluation.evaluation_set import K
from tigon_offline.evaluation.metrics import MISSED
from tigon_offline.runtime.checkpoints import Checkpoints
from tigon_offline.runtime.distributed import join_process_group
from tigon_offline.runtime.precision import flushing_denormals
from tigon_offline.runtime.progress import Reporter
from tigon_offline.runtime.time_budget import TimeBudget
from tigon_offline.training.batches import Examples
from tigon_offline.training.objective import encode_batch
from tigon_offline.training.preparation import Prepared, prepare
from tigon_offline.training.trainer import Trainer

BEAMS = (10, 20, 40, 80)
BATCH_SIZES = {"cpu": 64, "cuda": 1024}


@flushing_denormals()
def train(dataset: Dataset, config: Config) -> tuple[Prepared, Trainer]:
    """`tigon train` up to the export."""
    budget, reporter = TimeBudget(config.max_minutes), Reporter(quiet=True)
    torch.set_num_threads(threads := config.threads or 1)
    with tempfile.TemporaryDirectory() as folder, join_process_group(config.device) as group:
        checkpoints = Checkpoints(Path(folder), "benchmark", group)
        prepared = prepare(dataset, config, threads, group, checkpoints, budget, reporter)
        trainer = Trainer(prepared, group, checkpoints)
        with reporter.stage("Training") as advance:
            trainer.run(budget.share_of_rest(1), advance)
    return prepared, trainer


def encode(
    prepared: Prepared, trainer: Trainer, events: Ints, vectors: Tensor
) -> Iterator[tuple[Encoded, Tensor]]:
    """Yield batches of the events' encoded histories, with their items: [batch, 1]."""
    network, rows = trainer.generator.eval().network, np.arange(len(vectors))
    examples = Examples(prepared.log, prepared.gaps, prepared.dimensions, prepared.warm_count)
    for part in np.array_split(events, -(-len(events) // BATCH_SIZES[vectors.device.type])):
        batch = examples.batch(part)
        batch = replace(batch, request=np.full_like(batch.request, UNKNOWN))
        targets = torch.from_numpy(batch.targets).to(vectors.device)[:, None]
        yield encode_batch(network, trainer.items, batch, rows, vectors), targets


def item_vectors(trainer: Trainer) -> Tensor:
    trainer.generator.eval()
    codes = trainer.items.codes
    return trainer.items.current_vectors(torch.arange(len(codes), device=codes.device))


@torch.no_grad()
def log_likelihoods(prepared: Prepared, trainer: Trainer, events: Ints) -> Floats:
    """Return the log-probability of generating each event's item, or NaN for a cold one."""
    warm = prepared.log.items[events] < prepared.warm_count
    found = np.full(len(events), np.nan, dtype=np.float32)
    batches = encode(prepared, trainer, events[warm], item_vectors(trainer))
    scores = [trainer.generator.score(*encoded[1:], targets)[:, 0] for encoded, targets in batches]
    found[warm] = torch.cat(scores).cpu().numpy()
    return found


@torch.no_grad()
def rank(
    prepared: Prepared, trainer: Trainer, events: Ints, beams: Sequence[int] = BEAMS
) -> dict[str, Ints]:
    """Return each event's place in each mode's list. `liger 20` is Algorithm 1 with K = 20."""
    generator, vectors, warm = trainer.generator, item_vectors(trainer), prepared.warm_count
    usual = prepared.config.ranking.beam
    dense = generator.network.config.dense_head
    nodes, fanouts = zip(*((len(each.code), each.fanout) for each in generator.levels), strict=True)

    ranks = defaultdict(list)
    order = prepared.log.positions[events].argsort(kind="stable")  # for less padding
    for (query, *memory), targets in encode(prepared, trainer, events[order], vectors):
        cosines = query @ normalize(vectors, dim=1).T
        cold = torch.arange(warm, len(vectors), device=vectors.device).expand(len(query), -1)
        for beam in {usual, *beams} if dense else {usual}:
            found, scores = generator.generate(
                *memory, fit_widths([beam] * len(nodes), nodes, fanouts)
            )
            empty = scores <= LOWEST_LOG_PROBABILITY
            if beam == usual:
                ranks["generative"].append(_places(found.masked_fill(empty, -1), targets))
            if dense:
                union = torch.cat([found, cold], dim=1)
                worth = cosines.gather(1, union)
                worth[:, : found.shape[1]].masked_fill_(empty, MASKED)
                listed = union.gather(1, worth.argsort(dim=1, descending=True))
                ranks[f"liger {beam}"].append(_places(listed, targets))
        if dense:
            ranks["dense"].append(_places(cosines.topk(K).indices, targets))
            alone = cold.gather(1, cosines[:, warm:].argsort(dim=1, descending=True))
            ranks["cold alone"].append(_places(alone, targets))
    return {name: torch.cat(each).cpu().numpy()[order.argsort()] for name, each in ranks.items()}


def _places(lists: Tensor, targets: Tensor) -> Tensor:
    hits = lists[:, :K] == targets
    return torch.where(hits.any(dim=1), hits.int().argmax(dim=1), MISSED)
