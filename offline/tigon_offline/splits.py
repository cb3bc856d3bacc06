"""Which events train a model, which validate it, and which are held out to test it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import Any

import numpy as np

from tigon_models.arrays import Ints, Mask
from tigon_models.bundle import Bundle
from tigon_models.errors import InputError
from tigon_offline.config import SplitConfig
from tigon_offline.dataset import Catalogue, Dataset, Log
from tigon_offline.k_core import k_core

VALIDATION_SHARE = 0.05
MAX_VALIDATION_EVENTS = 3000


@dataclass(frozen=True)
class Split:
    """Targets are events of `log`; a target's history is all that its user did before it."""

    log: Log
    training: Mask  # [events]
    validation: Ints
    test: Ints


def filter_log(log: Log, config: SplitConfig) -> Log:
    """Apply the benchmark protocols' filters, which are off by default."""
    if config.k_core > 1:
        log = log.keep(k_core(log.users, log.items, config.k_core))
    if config.last_events:
        log = log.keep(_events_after(log) < config.last_events)
    if not len(log):
        raise InputError(f"split.k_core: no event is left in the {config.k_core}-core; lower it")
    return log


def _events_after(log: Log) -> Ints:
    return np.repeat(log.offsets[1:], log.lengths) - 1 - np.arange(len(log))


def split_log(log: Log, config: SplitConfig) -> Split:
    """The split doesn't depend on the run's seed, so that runs can be compared in pairs."""
    log = filter_log(log, config)
    training = np.ones(len(log), dtype=np.bool_)
    if config.kind == "leave-one-out":
        test = log.offsets[1:][log.lengths >= 3] - 1
        training[test] = False
        validation = test - 1
    else:
        if config.kind == "time":
            training = log.timestamps <= np.quantile(log.timestamps, 1 - config.test_share)
        test = np.flatnonzero(~training & (log.positions > 0))
        validation = np.flatnonzero(training)[_sample_last_events(log.keep(training), config)]
    if config.kind != "none" and not len(test):
        need = "users with 3 events" if config.kind == "leave-one-out" else "events after the cut"
        raise InputError(f"--split {config.kind} leaves nothing to test on: it needs {need}")
    training[validation] = False
    return Split(log, training, validation, test)


def _sample_last_events(log: Log, config: SplitConfig) -> Ints:
    """Take some users' last events; several each, where users are few and histories long."""
    pairs = len(log) - len(log.user_ids)
    wanted = min(MAX_VALIDATION_EVENTS, math.ceil(VALIDATION_SHARE * pairs))
    users = np.random.default_rng(0).permutation(np.flatnonzero(log.lengths >= 2))
    each = math.ceil(wanted / max(len(users), 1))
    depths = np.minimum(each, log.lengths[users] // 2)
    taken = np.cumsum(depths) - depths < wanted
    tails = [
        np.arange(end - n, end)
        for end, n in zip(log.offsets[users + 1][taken], depths[taken], strict=True)
    ]
    events = np.sort(np.concatenate([np.empty(0, dtype=np.int64), *tails]))
    # An item must not turn cold because its few events were drawn.
    counts = np.bincount(log.items)
    left = counts - np.bincount(log.items[events], minlength=len(counts))
    needed = (left < config.min_item_events)[log.items[events]]
    return events[~np.isin(log.users[events], log.users[events[needed]])]


def hide_items(split: Split, catalogue: Catalogue, share: float) -> tuple[Split, Catalogue]:
    """Remove a random share of the items, the same in every run, with all their events."""
    if not share:
        return split, catalogue
    kept = _digests(catalogue.item_ids) % 2**32 >= share * 2**32
    events = kept[split.log.items]
    log = split.log.keep(events)
    log = replace(log, items=(kept.cumsum() - 1)[log.items])

    def renumbered(targets: Ints) -> Ints:
        targets = (events.cumsum() - 1)[targets[events[targets]]]
        return np.asarray(targets[log.positions[targets] > 0])

    split = Split(log, split.training[events], renumbered(split.validation), renumbered(split.test))
    return split, catalogue.take(np.flatnonzero(kept))


def _digests(texts: Iterable[str]) -> Ints:
    digests = b"".join(blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, dtype="<i8")


def event_keys(dataset: Dataset, events: Ints) -> Ints:
    """Name events by user, item and time, so that they can be found in another copy of the log."""
    log = dataset.log
    columns = (
        log.user_ids.gather(log.offsets.searchsorted(events, "right") - 1),
        dataset.catalogue.item_ids.gather(log.items[events]),
        log.timestamps[events].tolist(),
    )
    return _digests("\0".join(map(str, event)) for event in zip(*columns, strict=True))


def held_out_keys(dataset: Dataset, split: Split, config: SplitConfig) -> Ints:
    """Return the keys that a bundle records. A time split needs none: its cut says it all."""
    events = {"leave-one-out": split.test, "none": split.validation, "time": split.test[:0]}
    return event_keys(Dataset(split.log, dataset.catalogue), events[config.kind])


def describe_split(split: Split, config: SplitConfig) -> dict[str, Any]:
    trained = split.log.keep(split.training)
    known = split.log.timestamps
    if config.kind == "time":
        known = np.concatenate([trained.timestamps, known[split.validation]])
    return {
        "split": config.model_dump(),
        "users": len(trained.user_ids),
        "events": len(trained),
        "first_timestamp": int(known.min()),
        "last_timestamp": int(known.max()),
    }


def unseen_targets(dataset: Dataset, bundle: Bundle) -> tuple[Dataset, Ints, str]:
    """Find the events that a bundle may be scored on: held-out ones, and later ones.

    Returns the data set as the bundle's protocol filters it, the targets, and what they are.
    """
    trained_on = bundle.manifest.trained_on
    config = SplitConfig(**trained_on["split"])
    dataset = Dataset(log := filter_log(dataset.log, config), dataset.catalogue)
    has_history = log.positions > 0
    later = np.flatnonzero(has_history & (log.timestamps > trained_on["last_timestamp"]))
    if config.kind == "time" or (config.kind == "none" and len(later)):
        targets, name = later, "events after the training data"
    else:
        depth = 1 if config.kind == "leave-one-out" else MAX_VALIDATION_EVENTS
        earlier = log.keep(known := log.timestamps <= trained_on["last_timestamp"])
        tails = np.flatnonzero(known)[(_events_after(earlier) < depth) & (earlier.positions > 0)]
        keys, recorded = event_keys(dataset, tails), bundle.array("held_out")
        targets = np.union1d(tails[_last_matches(keys, recorded)], later)
        name = "each user's held-out last event" if depth == 1 else "the validation sample"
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
