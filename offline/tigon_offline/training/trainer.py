"""The training loop: its schedule, its validation checks and its checkpoints."""

import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from tigon_models.arrays import Floats, Ints
from tigon_models.errors import InputError
from tigon_models.networks.backbones import build_network
from tigon_models.networks.base import Network
from tigon_models.networks.gaps import UNKNOWN
from tigon_models.networks.generator import Generator
from tigon_offline.config.schema import TrainingConfig
from tigon_offline.data.dataset import Log
from tigon_offline.runtime.checkpoints import Checkpoint, Checkpoints, grouped
from tigon_offline.runtime.distributed import ProcessGroup
from tigon_offline.runtime.precision import autocast
from tigon_offline.runtime.progress import Advance
from tigon_offline.training.batches import Examples
from tigon_offline.training.cold_offset import choose_hidden, fit_cold_offset
from tigon_offline.training.items import BETAS, ItemTable
from tigon_offline.training.objective import NegativeSampler, Objective
from tigon_offline.training.preparation import Prepared
from tigon_offline.training.validation import Validator, clearly_worse

CHECKS = 10
CHECKED_EVENTS = 1500
REVEAL_AT = 0.7  # of the schedule: the items hidden for calibration join the training


@dataclass
class TrainerState:
    """How far a run has come."""

    step: int = 0
    epoch: int = 0
    batch: int = 0
    examples: int = 0
    seconds: float = 0.0
    skipped: float = 0.0  # of the schedule, where validation cut it short
    checks: int = 0
    worse_checks: int = 0
    hiding: bool = False
    stopped_early: bool = False
    cold_offset: float | None = None
    curves: list[dict[str, float]] = field(default_factory=list)


@dataclass(frozen=True)
class Trained:
    generator: Generator  # on the CPU
    vectors: Floats  # [items, width]
    scaled_embeddings: Floats
    position: TrainerState


def plan_steps(config: TrainingConfig, pairs: int, processes: int) -> tuple[int, int]:
    """Return the batch size and the number of steps that suit a log with `pairs` targets."""
    size = min(config.batch_size, max(32, pairs // 16))
    # Passes fall with the square root of the log's size, so the work grows with that root.
    epochs = config.epochs or float(np.clip(7 * math.sqrt(130_000 / pairs), 2, 30))
    return size, config.steps or math.ceil(epochs * pairs / (size * processes))


def learning_rate(config: TrainingConfig, progress: float) -> float:
    left = min(1.0, (1 - progress) / (1 - config.warm_up))
    decay = left if config.decay == "linear" else (1 - math.cos(math.pi * left)) / 2
    return config.learning_rate * min(progress / config.warm_up, max(decay, 0.01))


def parameter_groups(network: Network, config: TrainingConfig) -> list[dict[str, Any]]:
    """Group the weights by their share of the learning rate."""
    rest, fields, tables = [], [], []
    for name, weights in network.named_parameters():
        if name in network.token_tables:
            tables.append(weights)
        elif ".fields." in name:
            fields.append(weights)
        else:
            rest.append(weights)
    # AdamW's decay grows with the rate, which would shrink faster tables too.
    table_decay = config.weight_decay / config.token_rate
    return [
        {"params": rest, "share": 1.0},
        {"params": fields, "share": config.residual_rate},
        {"params": tables, "share": config.token_rate, "weight_decay": table_decay},
    ]


class Trainer:
    def __init__(
        self, prepared: Prepared, process_group: ProcessGroup, checkpoints: Checkpoints
    ) -> None:
        self._prepared, self._process_group, self._checkpoints = (
            prepared,
            process_group,
            checkpoints,
        )
        self._config = config = prepared.config.training
        self._seed = seed = prepared.config.seed
        warm = prepared.warm_count
        torch.manual_seed(seed)
        network = build_network(prepared.config.network, prepared.dimensions).to(
            process_group.device
        )
        self.generator = Generator(network, prepared.codes[:warm]).to(process_group.device)
        self.items = ItemTable(
            network, prepared.embeddings, prepared.field_numbers, prepared.codes, warm
        )
        masks_seen = config.mask_seen and prepared.exclude_seen
        self._objective: torch.nn.Module = Objective(
            self.generator, self.items, masks_seen=masks_seen
        )
        if process_group.size > 1:
            self._objective = DistributedDataParallel(
                self._objective, broadcast_buffers=False, find_unused_parameters=True
            )
        self._optimizer = torch.optim.AdamW(
            parameter_groups(network, config),
            betas=BETAS,
            weight_decay=config.weight_decay,
            fused=True,
        )

        log = prepared.training_log
        self._batch_size, self._steps = plan_steps(
            config, len(log) - len(log.user_ids), process_group.size
        )
        self._counts = np.bincount(log.items, minlength=len(prepared.codes))
        self._counts[warm:] = 0
        rng = np.random.default_rng(seed)
        share = config.calibration_share if network.config.dense_head else 0
        validation = rng.permutation(prepared.split.validation)
        self._validation = validation[prepared.log.items[validation] < warm]
        self._hidden = choose_hidden(self._counts, share if len(self._validation) else 0, rng)
        self._validator = Validator(
            self.generator, self.items, self._examples_of(prepared.log), prepared.exclude_seen
        )
        self.position = TrainerState(hiding=bool(self._hidden.any()))
        self._best: dict[str, Tensor] = {}  # weights, and their validation scores
        self._losses: dict[str, list[float]] = defaultdict(list)

    def run(self, seconds: float | None, advance: Advance) -> Trained:
        """Train until the steps or the seconds run out, or validation says to stop."""
        if checkpoint := self._checkpoints.load("training"):
            self._restore(checkpoint)
        position = self.position
        self._begin_phase()
        started = time.monotonic() - position.seconds
        saved_at = position.seconds
        progress = 0.0
        while progress < 1:
            position.seconds = time.monotonic() - started
            progress = (position.step + 1) / self._steps
            if seconds is not None:
                progress = self._process_group.broadcast(
                    max(progress, position.seconds / max(seconds, 1e-3))
                )
            progress = min(progress + position.skipped, 1.0)
            if position.hiding and progress >= REVEAL_AT:
                self._reveal()
            self._step(learning_rate(self._config, progress))
            detail = ""
            if progress >= (position.checks + 1) / CHECKS:
                position.checks = int(progress * CHECKS + 1e-9)
                detail = self._check()
                if position.worse_checks >= self._config.patience and progress < 1:
                    position.stopped_early = True
                    if not position.hiding:
                        break
                    # The hidden items are still to be learned, so go on to the last part.
                    self._load_weights(self._best)
                    position.skipped += REVEAL_AT - progress
            advance(progress, detail)
            if progress < 1 and position.seconds - saved_at >= self._config.checkpoint_seconds:
                self._checkpoints.save("training", self._checkpoint())
                saved_at = position.seconds
        if position.worse_checks:
            self._load_weights(self._best)
        self.generator.eval()
        rows = torch.arange(len(self.items.codes), device=self._process_group.device)
        vectors = self.items.current_vectors(rows).cpu().numpy()
        return Trained(self.generator.cpu(), vectors, self.items.scaled.cpu().numpy(), position)

    def _examples_of(self, log: Log) -> Examples:
        prepared = self._prepared
        return Examples(log, prepared.gaps, prepared.dimensions.history, prepared.warm_count)

    def _begin_phase(self) -> None:
        log, counts = self._prepared.training_log, self._counts
        if self.position.hiding:
            log, counts = log.keep(~self._hidden[log.items]), counts * ~self._hidden
        self._examples = self._examples_of(log)
        dense = self.generator.network.config.dense_head
        self._sampler = NegativeSampler(counts, self._config.negatives if dense else 0)
        self._lines = self._epoch_lines()

    def _epoch_lines(self) -> Sequence[Ints]:
        rng = np.random.default_rng([self._seed, self.position.epoch])
        every_position = self.generator.network.learns_every_position
        return self._examples.epoch(self._batch_size, every_position, rng)

    def _reveal(self) -> None:
        position = self.position
        self.generator.eval()
        position.cold_offset = fit_cold_offset(self._validator, self._validation, self._hidden)
        position.hiding, position.epoch, position.batch = False, position.epoch + 1, 0
        self._best, position.worse_checks = {}, 0
        self._begin_phase()

    def _step(self, rate: float) -> None:
        position, process_group = self.position, self._process_group
        if position.batch >= len(self._lines):
            position.epoch, position.batch = position.epoch + 1, 0
            self._lines = self._epoch_lines()
        batch = self._examples.batch(
            self._lines[(position.batch + process_group.rank) % len(self._lines)]
        )
        # Each step has its own seed, so a resumed run is the run that was interrupted.
        rng = np.random.default_rng([self._seed, position.step, process_group.rank, 1])
        torch.manual_seed(int(rng.integers(2**31)))
        withheld = rng.random(len(batch.request)) < self._config.withhold_now
        batch = replace(batch, request=np.where(withheld, UNKNOWN, batch.request))
        classes = self._sampler.classes(batch, rng)
        rows = torch.from_numpy(classes.rows).to(process_group.device)
        if (residuals := self.items.residuals_of(rows)) is not None:
            residuals.requires_grad_()

        if not self.generator.training:
            self.generator.train()
        with autocast(process_group.device):
            losses = self._objective(batch, classes, residuals)
        (losses.get("dense", 0) + self._config.sid_weight * losses.get("sid", 0)).backward()
        for name, loss in losses.items():
            self._losses[name].append(loss.item())
            if not math.isfinite(self._losses[name][-1]):
                raise InputError("training diverged: lower training.learning_rate")
        for group in self._optimizer.param_groups:
            group["lr"] = rate * group["share"]
        self._optimizer.step()
        self._optimizer.zero_grad()
        if residuals is not None and residuals.grad is not None:
            # A cold item gets no residual, as a registered one has none.
            gradients = (
                residuals.grad
                * torch.from_numpy(classes.bias > -1).to(process_group.device)[:, None]
            )
            self.items.residuals.update(
                *process_group.average_rows(rows, gradients), rate * self._config.residual_rate
            )
        position.step += 1
        position.batch += process_group.size
        position.examples += int(batch.weights.sum()) * process_group.size

    def _check(self) -> str:
        position = self.position
        point = {name: float(np.mean(values)) for name, values in self._losses.items()}
        self._losses.clear()
        events = self._validation[~self._hidden[self._prepared.log.items[self._validation]]]
        if len(events):
            self.generator.eval()
            scores = self._validator.quality(np.sort(events[:CHECKED_EVENTS]))
            point["validation"] = float(scores.mean())
            self._compare_with_best(scores)
        position.curves.append({"step": position.step, "seconds": position.seconds, **point})
        return ", ".join(f"{name} {value:.3f}" for name, value in point.items())

    def _compare_with_best(self, scores: Floats) -> None:
        best = self._best["scores"].cpu().numpy() if self._best else None
        worse = self._process_group.broadcast(best is not None and clearly_worse(scores, best))
        self.position.worse_checks = self.position.worse_checks + 1 if worse else 0
        if self._process_group.broadcast(best is None or bool(scores.mean() >= best.mean())):
            self._best = {"scores": torch.from_numpy(scores)}
            self._best |= {name: tensor.clone() for name, tensor in self._weights().items()}

    def _weights(self) -> dict[str, Tensor]:
        return {**self.generator.network.state_dict(), "residuals": self.items.residuals.values}

    def _load_weights(self, weights: dict[str, Tensor]) -> None:
        for name, tensor in self._weights().items():
            tensor.copy_(weights[name])

    def _checkpoint(self) -> Checkpoint:
        moments = self._optimizer.state_dict()["state"]
        groups = {
            "network": self.generator.network.state_dict(),
            "residuals": self.items.residuals.state_dict(),
            "best": self._best,
            "moments": {f"{n}.{k}": v for n, state in moments.items() for k, v in state.items()},
        }
        arrays: dict[str, Floats] = {}
        for name, tensors in groups.items():
            arrays |= grouped(name, {key: value.cpu().numpy() for key, value in tensors.items()})
        return Checkpoint(arrays, asdict(self.position))

    def _restore(self, checkpoint: Checkpoint) -> None:
        def tensors(name: str) -> dict[str, Tensor]:
            return {key: torch.tensor(array) for key, array in checkpoint.group(name).items()}

        self.generator.network.load_state_dict(tensors("network"))
        self.items.residuals.load_state_dict(tensors("residuals"))
        self._best = tensors("best")
        moments: dict[int, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in tensors("moments").items():
            number, name = key.split(".")
            moments[int(number)][name] = tensor
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})
        self.position = TrainerState(**checkpoint.values)
