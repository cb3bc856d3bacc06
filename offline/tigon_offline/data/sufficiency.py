"""Whether a log holds enough to train on."""

import numpy as np

from tigon_models.errors import InputError
from tigon_offline.data.dataset import Dataset

MIN_PAIRS = 20
MIN_ITEMS = 2


def shortfall(dataset: Dataset) -> str | None:
    """Say what the log lacks for training, or None if it has enough."""
    log = dataset.log
    pairs = int(log.is_target.sum())
    if pairs < MIN_PAIRS:
        hint = "" if pairs else " (every user has one event: is --user-column right?)"
        if len(log) - len(log.user_ids) > pairs:
            hint = " (a first basket's lines don't count, nor does what is no interest: "
            hint += "see --ties, --order-column, --event-kind)"
        return (
            f"too little data to train: it takes at least {MIN_PAIRS} events that follow an "
            f"earlier event of the same user, and this log has {pairs}{hint}; "
            "a useful model needs thousands"
        )
    if np.count_nonzero(np.bincount(log.items[log.is_interest])) < MIN_ITEMS:
        return (
            f"too little data to train: it takes events on at least {MIN_ITEMS} items, and all "
            "of this log's are on one (is --item-column right?)"
        )
    return None


def require_trainable(dataset: Dataset) -> None:
    """Raise an InputError that says how much is needed, unless the log has enough."""
    if message := shortfall(dataset):
        raise InputError(message)
