"""How long a run is, and what happens at each point of it. Progress runs from 0 to 1."""

import math

import numpy as np

from tigon_offline.config.schema import Config, TrainingConfig

CHECKS = 10  # validation checks, evenly spaced in each cycle
CALIBRATE_AT = 0.7  # where the first phase ends in a run that doesn't catch up
UPDATE_CATCH_UP, MIN_UPDATE_STEPS = 0.75, 8


def first_phase_end(config: TrainingConfig) -> float:
    """Where the cold offset is fitted, and all that was kept out joins the training."""
    return 1 - config.catch_up if config.catch_up else CALIBRATE_AT


def plan_steps(
    config: TrainingConfig, predictions: int, targets: int, processes: int
) -> tuple[int, int]:
    """Return the batch size and the number of steps that suit a log.

    A prediction of a basket has many targets, and is taken to be worth the root of their number.
    """
    worth = math.sqrt(max(targets / predictions, 1))
    size = min(math.ceil(config.batch_size / worth), max(32, predictions // 16))
    # Passes fall with the square root of the log's size, so the work grows with that root.
    epochs = config.epochs or float(np.clip(7 * math.sqrt(130_000 / (predictions * worth)), 2, 30))
    return size, config.steps or math.ceil(epochs * predictions / (size * processes))


def update_schedule(config: Config, predictions: int, processes: int, size: int) -> TrainingConfig:
    """Return the schedule for so many new predictions. Each pass has as many older ones."""
    steps = math.ceil(config.update.epochs * 2 * predictions / (size * processes))
    changes = {
        "steps": max(steps, MIN_UPDATE_STEPS),
        "learning_rate": config.training.learning_rate * config.update.rate,
        "catch_up": UPDATE_CATCH_UP,
        "calibration_share": 0.0,
    }
    return config.training.model_copy(update=changes)


def cycles(config: TrainingConfig, progress: float) -> float:
    """Progress in cycles of the learning rate. Catching up is a second, from 1 to 2."""
    if not config.catch_up:
        return progress
    return float(np.interp(progress, [0, first_phase_end(config), 1], [0, 1, 2]))


def learning_rate(config: TrainingConfig, progress: float) -> float:
    """In each cycle a linear warm-up, then a linear or cosine decay to 1% of the peak."""
    warm_up = config.warm_up
    if config.catch_up:
        second = progress >= first_phase_end(config)
        warm_up = min(warm_up / (config.catch_up if second else 1 - config.catch_up), 0.5)
        progress = cycles(config, progress) - second
    left = min(1.0, (1 - progress) / (1 - warm_up))
    decay = left if config.decay == "linear" else (1 - math.cos(math.pi * left)) / 2
    return config.learning_rate * min(progress / warm_up, max(decay, 0.01))
