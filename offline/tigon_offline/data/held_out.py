"""What a bundle records of its split, and how its held-out events are found again in a log."""

from typing import Any

import numpy as np

from tigon_models.arrays import Ints, Mask
from tigon_models.bundle.files import Bundle
from tigon_models.errors import InputError
from tigon_offline.config.schema import SplitConfig
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.splits import (
    MAX_VALIDATION_EVENTS,
    Split,
    digests,
    filter_log,
    known_events,
    visits_around,
)


def event_keys(dataset: Dataset, events: Ints) -> Ints:
    """Name events by user, item and time, so that they can be found in another copy of the log."""
    log = dataset.log
    columns = (
        log.user_ids.gather(log.offsets.searchsorted(events, "right") - 1),
        dataset.catalogue.item_ids.gather(log.items[events]),
        log.timestamps[events].tolist(),
    )
    return digests("\0".join(map(str, event)) for event in zip(*columns, strict=True))


def held_out_keys(dataset: Dataset, split: Split, config: SplitConfig) -> Ints:
    """Return the keys that a bundle records. A time split needs none: its cut says it all."""
    events = {"leave-one-out": split.test, "none": split.validation, "time": split.test[:0]}
    return event_keys(Dataset(split.log, dataset.catalogue), events[config.kind])


def describe_split(split: Split, config: SplitConfig) -> dict[str, Any]:
    trained = split.log.keep(split.learned)
    known = split.log.timestamps
    if config.kind == "time":
        known = known[known_events(split.log, config)]
    return {
        "split": config.model_dump(),
        "caught_up": split.caught_up,
        "users": len(trained.user_ids),
        "events": len(trained),
        "first_timestamp": int(known.min()),
        "last_timestamp": int(known.max()),
    }


def later_targets(dataset: Dataset, bundle: Bundle) -> tuple[Dataset, Mask]:
    """Return the data set as the bundle's protocol filters it, and its targets after training."""
    trained_on = bundle.manifest.trained_on
    log = filter_log(dataset.log, SplitConfig(**trained_on["split"]))
    later = log.is_target & (log.timestamps > trained_on["last_timestamp"])
    return Dataset(log, dataset.catalogue), later


def unseen_targets(dataset: Dataset, bundle: Bundle) -> tuple[Dataset, Ints, str]:
    """Find the events that a bundle may be scored on: held-out ones, and later ones.

    Returns the data set as the bundle's protocol filters it, the targets, and what they are.
    """
    trained_on = bundle.manifest.trained_on
    config = SplitConfig(**trained_on["split"])
    dataset, is_later = later_targets(dataset, bundle)
    log, later = dataset.log, np.flatnonzero(is_later)
    if config.kind == "time" or (config.kind == "none" and len(later)):
        targets, name = later, "events after the training data"
    else:
        depth = 1 if config.kind == "leave-one-out" else MAX_VALIDATION_EVENTS
        known = log.timestamps <= trained_on["last_timestamp"]
        _, after = visits_around(log.keep(known))
        tails = np.flatnonzero(known)[(after < depth) & log.is_target[known]]
        keys, recorded = event_keys(dataset, tails), bundle.array("held_out")
        targets = np.union1d(tails[_last_matches(keys, recorded)], later)
        last = "event" if log.visits is None else "visit"
        name = f"each user's held-out last {last}" if depth == 1 else "the validation sample"
    if not len(targets):
        raise InputError(
            "none of these events is held out from the model or later than its training data, so "
            "a score would mean nothing: give newer events, or train with --split"
        )
    return dataset, targets, name


def _last_matches(keys: Ints, recorded: Ints) -> Ints:
    """Where a log repeats an event exactly, only its last copies were held out."""
    left = dict(
        zip(*(part.tolist() for part in np.unique(recorded, return_counts=True)), strict=True)
    )
    matches = []
    for position in np.flatnonzero(np.isin(keys, recorded))[::-1].tolist():
        if left[key := int(keys[position])]:
            left[key] -= 1
            matches.append(position)
    return np.array(matches, dtype=np.int64)
