"""The training loop."""

import time
from collections import defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
import torch

from tigon_models.arrays import Floats, Ints
from tigon_models.networks.backbones import build_network
from tigon_models.networks.gaps import UNKNOWN
from tigon_models.networks.generator import Generator
from tigon_offline.data.dataset import Log
from tigon_offline.runtime.checkpoints import Checkpoints
from tigon_offline.runtime.distributed import ProcessGroup
from tigon_offline.runtime.progress import Advance
from tigon_offline.training.batches import Examples
from tigon_offline.training.cold_offset import choose_calibration_items, fit_cold_offset
from tigon_offline.training.early_stopping import EarlyStopping
from tigon_offline.training.items import ItemTable
from tigon_offline.training.objective import NegativeSampler
from tigon_offline.training.optimiser import Optimiser
from tigon_offline.training.preparation import Prepared
from tigon_offline.training.schedule import (
    CHECKS,
    cycles,
    first_phase_end,
    learning_rate,
    plan_steps,
    update_schedule,
)
from tigon_offline.training.snapshot import WeightSnapshot
from tigon_offline.training.state import Stateful, TrainerState, restore, to_checkpoint
from tigon_offline.training.target_weights import target_weights
from tigon_offline.training.validation import Validator

CHECKED_EVENTS = 1500


@dataclass(frozen=True)
class Trained:
    generator: Generator  # on the CPU
    vectors: Floats  # [items, width]
    scaled_embeddings: Floats
    event_counts: Ints  # [items], the events that these weights trained on
    state: TrainerState
    before_catch_up: "Trained | None" = None  # the model at the end of the first phase


class Trainer:
    """Trains in two phases. The second adds the calibration items and the events to catch up on."""

    def __init__(
        self, prepared: Prepared, process_group: ProcessGroup, checkpoints: Checkpoints
    ) -> None:
        self._prepared = prepared
        self._process_group = process_group
        self._checkpoints = checkpoints
        config, start = prepared.config.training, prepared.start
        self._seed = seed = prepared.config.seed
        warm, device = prepared.warm_count, process_group.device

        torch.manual_seed(seed)
        network = build_network(prepared.config.network, prepared.dimensions).to(device)
        self.generator = generator = Generator(network, prepared.codes[:warm]).to(device)
        early = np.flatnonzero(prepared.early)
        if start:
            start.load_network(network)
        content = prepared.embeddings, prepared.field_numbers, prepared.codes
        self.items = items = ItemTable(network, *content, None if start else early)
        if start:
            start.load_residuals(items)
        masks_seen = config.mask_seen and prepared.exclude_seen
        self._optimiser = Optimiser(generator, items, config, process_group, masks_seen=masks_seen)
        best, self._first_phase = (WeightSnapshot(network, items.residuals) for _ in range(2))
        self._early_stopping = EarlyStopping(best, process_group)
        self._saved_parts: dict[str, Stateful] = {
            "network": network,
            "residuals": items.residuals,
            "best": self._early_stopping,
            "first_phase": self._first_phase,
            "moments": self._optimiser,
        }

        log = prepared.learned_log
        targets = int(log.has_history.sum())
        together = network.learns_every_position
        predictions = self._examples_of(log).prediction_count if together else targets
        self._batch_size, self._steps = plan_steps(config, predictions, targets, process_group.size)
        if start:
            new = round(predictions * (log.timestamps[log.has_history] > start.since).mean())
            config = update_schedule(prepared.config, new, process_group.size, self._batch_size)
            self._steps = config.steps or 0
        self._config = config

        rng = np.random.default_rng(seed)
        # An update is too brief to stop early, and the gate checks it.
        validation = rng.permutation(prepared.split.validation[: 0 if start else None])
        self._validation = validation[prepared.early[prepared.log.items[validation]]]
        calibrates = network.config.dense_head and len(self._validation) > 0
        share = config.calibration_share if calibrates else 0
        counts = self._counts_of(prepared.training_log) * prepared.early
        self._calibration_items = choose_calibration_items(counts, share, rng)
        examples = self._examples_of(prepared.log)
        self._validator = Validator(generator, items, examples, early, prepared.exclude_seen)
        self.state = TrainerState(hiding=bool(config.catch_up or self._calibration_items.any()))
        if start:
            self.state.cold_offset = start.parent.manifest.hybrid.cold_offset
        self._losses: dict[str, list[float]] = defaultdict(list)  # since the last check

    def run(self, seconds: float | None, advance: Advance) -> Trained:
        """Train until the steps or the seconds run out, or validation says to stop."""
        if checkpoint := self._checkpoints.load("training"):
            self.state = restore(checkpoint, self._saved_parts)
        state = self.state
        self._begin_phase()
        started = time.monotonic() - state.seconds
        saved_at = state.seconds
        progress, phase_end = 0.0, first_phase_end(self._config)
        while progress < 1:
            state.seconds = time.monotonic() - started
            progress = self._progress(seconds)
            if state.hiding and progress >= phase_end:
                self._end_first_phase()
                if self._config.catch_up and seconds is not None:
                    # Catching up keeps its share of the time, however late it begins.
                    state.seconds = time.monotonic() - started
                    state.overrun = max(state.seconds - (phase_end - state.skipped) * seconds, 0)
                    progress = self._progress(seconds)
            self._step(learning_rate(self._config, progress))
            detail = ""
            if (due := int(cycles(self._config, progress) * CHECKS + 1e-9)) > state.checks:
                state.checks = due
                detail = self._check()
                if state.worse_checks >= self._config.patience and progress < 1:
                    state.stopped_early = True
                    if not state.hiding:
                        break
                    # What was kept out is still to be learned, so go on to the last phase.
                    self._early_stopping.restore_best()
                    state.skipped += max(phase_end - progress, 0)
            advance(progress, detail)
            if progress < 1 and state.seconds - saved_at >= self._config.checkpoint_seconds:
                self._checkpoints.save(
                    "training", to_checkpoint(state, self._saved_parts), may_skip=True
                )
                saved_at = state.seconds
        return self._finish()

    def _progress(self, seconds: float | None) -> float:
        """How far the next step takes the schedule: by steps, or by the clock if that is ahead."""
        state = self.state
        progress = (state.step + 1) / self._steps
        if seconds is not None:
            by_clock = (state.seconds - state.overrun) / max(seconds, 1e-3)
            progress = self._process_group.broadcast(max(progress, by_clock))
        return min(progress + state.skipped, 1.0)

    def _examples_of(self, log: Log) -> Examples:
        prepared = self._prepared
        return Examples(log, prepared.gaps, prepared.dimensions, prepared.warm_count)

    def _counts_of(self, log: Log) -> Ints:
        counts = np.bincount(log.items, minlength=len(self._prepared.codes))
        counts[self._prepared.warm_count :] = 0
        return counts

    def _phase_log(self, *, first: bool) -> Log:
        prepared = self._prepared
        if not first:
            return prepared.learned_log
        kept = prepared.early & ~self._calibration_items
        kept[prepared.warm_count :] = True
        log = prepared.training_log
        return log.keep(kept[log.items])

    def _begin_phase(self) -> None:
        prepared, first = self._prepared, self.state.hiding
        log, split = self._phase_log(first=first), prepared.split
        familiar, stride = None, 2
        if prepared.start:
            familiar = log.timestamps <= prepared.start.since
            stride = max(round(familiar.sum() / max((~familiar).sum(), 1)), 1)
        elif self._config.catch_up and not first:
            familiar = split.training[split.learned]
        self._examples = Examples(
            log,
            prepared.gaps,
            prepared.dimensions,
            prepared.warm_count,
            weights=target_weights(log, self._config),
            familiar=familiar,
            stride=stride,
        )
        counts = self._counts_of(log)
        if self.generator.network.config.item_residual:
            # Only those without a residual yet, so a resumed run has none.
            untouched = ~self.items.residuals.values.any(dim=1).cpu().numpy()
            joining = (counts > 0) & untouched & ~prepared.embeddings.any(axis=1)
            self.items.start_residuals(joining, log, np.random.default_rng([self._seed, first, 2]))
        dense = self.generator.network.config.dense_head
        negatives = self._config.negatives if dense else 0
        self._sampler = NegativeSampler(counts, negatives, self._config.logq_correction)
        self._batches = self._epoch_batches()

    def _epoch_batches(self) -> Sequence[Ints]:
        rng = np.random.default_rng([self._seed, self.state.epoch])
        every_position = self.generator.network.learns_every_position
        return self._examples.epoch(self._batch_size, every_position, rng)

    def _end_first_phase(self) -> None:
        state = self.state
        if self._config.catch_up:
            if state.worse_checks:
                self._early_stopping.restore_best()
            self._first_phase.take()
        if self._calibration_items.any():
            self.generator.eval()
            state.cold_offset = fit_cold_offset(
                self._validator, self._validation, self._calibration_items
            )
        state.hiding, state.epoch, state.batch = False, state.epoch + 1, 0
        state.worse_checks = 0
        self._early_stopping.reset()
        self._begin_phase()

    def _step(self, rate: float) -> None:
        state, rank, processes = self.state, self._process_group.rank, self._process_group.size
        if state.batch >= len(self._batches):
            state.epoch, state.batch = state.epoch + 1, 0
            self._batches = self._epoch_batches()
        batch = self._examples.batch(self._batches[(state.batch + rank) % len(self._batches)])
        # Each step has its own seed, so a resumed run is the run that was interrupted.
        rng = np.random.default_rng([self._seed, state.step, rank, 1])
        torch.manual_seed(int(rng.integers(2**31)))
        withheld = rng.random(len(batch.request)) < self._config.withhold_now
        batch = replace(batch, request=np.where(withheld, UNKNOWN, batch.request))
        losses = self._optimiser.step(batch, self._sampler.classes(batch, rng), rate)
        for name, loss in losses.items():
            self._losses[name].append(loss)
        state.step += 1
        state.batch += processes
        state.examples += len(batch.targets) * processes

    def _check(self) -> str:
        """Validate, add a point to the curves, and return it as text."""
        state = self.state
        point = {name: float(np.mean(values)) for name, values in self._losses.items()}
        self._losses.clear()
        targets = self._prepared.log.items[self._validation]
        events = self._validation[~self._calibration_items[targets]]
        if len(events) and (state.hiding or not self._config.catch_up):
            self.generator.eval()
            scores = self._validator.quality(np.sort(events[:CHECKED_EVENTS]))
            point["validation"] = float(scores.mean())
            worse = self._early_stopping.observe(scores)
            state.worse_checks = state.worse_checks + 1 if worse else 0
        state.curves.append({"step": state.step, "seconds": state.seconds, **point})
        return ", ".join(f"{name} {value:.3f}" for name, value in point.items())

    def _finish(self) -> Trained:
        if self.state.worse_checks:
            self._early_stopping.restore_best()
        trained = self._trained(first=False)
        if not self._config.catch_up:
            return trained
        self._first_phase.restore()
        return replace(trained, before_catch_up=self._trained(first=True))

    def _trained(self, *, first: bool) -> Trained:
        self.generator.eval()
        rows = torch.arange(len(self.items.codes), device=self._process_group.device)
        return Trained(
            generator=deepcopy(self.generator).cpu(),
            vectors=self.items.current_vectors(rows).cpu().numpy(),
            scaled_embeddings=self.items.scaled.cpu().numpy(),
            event_counts=self._counts_of(self._phase_log(first=first)),
            state=self.state,
        )
