"""Which events train a model, which validate it, and which are held out to test it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from hashlib import blake2b

import numpy as np

from tigon_models.arrays import Ints, Mask
from tigon_models.errors import InputError
from tigon_offline.config.schema import SplitConfig
from tigon_offline.data.dataset import Catalogue, Log
from tigon_offline.data.k_core import k_core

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
        log = log.keep(events_after(log) < config.last_events)
    if not len(log):
        raise InputError(f"split.k_core: no event is left in the {config.k_core}-core; lower it")
    return log


def events_after(log: Log) -> Ints:
    """How many of its user's events follow each event: [events]."""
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
    kept = digests(catalogue.item_ids) % 2**32 >= share * 2**32
    events = kept[split.log.items]
    log = split.log.keep(events)
    log = replace(log, items=(kept.cumsum() - 1)[log.items])

    def renumbered(targets: Ints) -> Ints:
        targets = (events.cumsum() - 1)[targets[events[targets]]]
        return np.asarray(targets[log.positions[targets] > 0])

    split = Split(log, split.training[events], renumbered(split.validation), renumbered(split.test))
    return split, catalogue.take(np.flatnonzero(kept))


def digests(texts: Iterable[str]) -> Ints:
    """Return a number for each text that is the same on every machine."""
    joined = b"".join(blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(joined, dtype="<i8")
