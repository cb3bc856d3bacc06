"""Which events train a model, which validate it, and which are held out to test it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from hashlib import blake2b

import numpy as np

from tigon_models.arrays import Ints, Mask
from tigon_models.errors import InputError
from tigon_models.kinds import Kind, is_interest
from tigon_offline.config.schema import SplitConfig
from tigon_offline.data.dataset import Catalogue, Log
from tigon_offline.data.k_core import k_core

VALIDATION_SHARE = 0.05
MAX_VALIDATION_EVENTS = 3000
MAX_VALIDATION_VISITS_IF_CAUGHT_UP = 6000  # the served model loses nothing by them
TAIL_SHARE, MAX_TAIL_EVENTS = 0.15, 300_000
GATE_SHARE = 0.3  # of the tail


@dataclass(frozen=True)
class Tail:
    """The newest events, which stand in for the future until the model catches up on them."""

    start: int  # the network first trains on events up to this time
    gate: int  # the scorer is fitted on visits up to this one, and later visits are the gate's


@dataclass(frozen=True)
class Split:
    """Targets are events of `log`; a target's history is all its user did before its visit."""

    log: Log
    training: Mask  # [events], what the network trains on first
    validation: Ints  # some users' last visits before the tail
    test: Ints
    learned: Mask  # [events], what the served model has seen in the end
    tail: Tail | None = None
    caught_up: bool = False  # whether `learned` is all but the test visits


def filter_log(log: Log, config: SplitConfig) -> Log:
    """Leave out what has no effect, and apply the protocols' filters, which are off by default."""
    if (has_no_effect := log.each_kind >= Kind.IMPRESSION).any():
        log = log.keep(~has_no_effect)
    if config.k_core > 1:
        log = log.keep(k_core(log.users, log.items, config.k_core))
    if config.last_events:
        # The cut moves back to the start of a visit, since a basket's lines have no order.
        ends = np.repeat(log.visit_offsets[1:] - 1, np.diff(log.visit_offsets))
        log = log.keep(events_after(log)[ends] < config.last_events)
    if not len(log):
        raise InputError(f"split.k_core: no event is left in the {config.k_core}-core; lower it")
    return log


def _interest_first(log: Log) -> Log:
    """Number the types of interest before the others, since only the first few are counted."""
    kinds = np.array([log.event_kinds.of_type(name) for name in log.type_names], dtype=np.int8)
    if log.types is None or not (others := ~is_interest(kinds) & (kinds != Kind.UNKNOWN)).any():
        return log
    order = others.argsort(kind="stable")
    names = tuple(log.type_names[number] for number in order)
    return replace(log, types=order.argsort()[log.types], type_names=names)


def events_after(log: Log) -> Ints:
    """How many of its user's events follow each event: [events]."""
    return np.repeat(log.offsets[1:], log.lengths) - 1 - np.arange(len(log))


def split_log(log: Log, config: SplitConfig, *, catches_up: bool = False) -> Split:
    """The split doesn't depend on the run's seed, so that runs can be compared in pairs.

    A model that `catches_up` ends by learning from its validation events, so it can spare more.
    """
    log = _interest_first(filter_log(log, config))
    known = known_events(log, config)
    test = np.flatnonzero(~known & log.is_target)
    if config.kind != "none" and not len(test):
        need = (
            "users with 3 events, in different visits"
            if config.kind == "leave-one-out"
            else "events after the cut"
        )
        raise InputError(f"--split {config.kind} leaves nothing to test on: it needs {need}")

    tail = _choose_tail(log, known) if catches_up else None
    training = known & (log.timestamps <= tail.start) if tail else known.copy()
    if config.kind == "leave-one-out" and not catches_up:
        before, after = visits_around(log)
        held = (after == 1) & (before > 0)
    else:
        held = training.copy()
        most = MAX_VALIDATION_VISITS_IF_CAUGHT_UP if catches_up else MAX_VALIDATION_EVENTS
        held[training] = _sample_last_visits(log.keep(training), config, most)
    training &= ~held
    validation = np.flatnonzero(held & log.is_target)
    return Split(
        log, training, validation, test, known if catches_up else training, tail, catches_up
    )


def known_events(log: Log, config: SplitConfig) -> Mask:
    """Mark all but the test visits: [events]."""
    if config.kind == "leave-one-out":
        before, after = visits_around(log)
        return (after > 0) | (before < 2)
    if config.kind == "time":
        return np.asarray(log.timestamps <= np.quantile(log.timestamps, 1 - config.test_share))
    return np.ones(len(log), dtype=np.bool_)


def visits_around(log: Log) -> tuple[Ints, Ints]:
    """How many of its user's visits precede, and follow, each event's visit: 2 x [events]."""
    sizes = np.diff(log.visit_offsets)
    visits = np.repeat(np.arange(len(sizes)), sizes)
    first, last = (
        np.repeat(visits[events], log.lengths) for events in (log.offsets[:-1], log.offsets[1:] - 1)
    )
    return visits - first, last - visits


def _choose_tail(log: Log, known: Mask) -> Tail | None:
    """Return None where the log's times leave a part without a visit to predict."""
    times = log.timestamps[known]
    share = min(TAIL_SHARE, MAX_TAIL_EVENTS / len(times))
    start, gate = np.quantile(times, [1 - share, 1 - share * GATE_SHARE], method="lower").tolist()
    targets = log.timestamps[known & log.is_target]
    earlier, fitted, gated = np.bincount(np.searchsorted([start, gate], targets), minlength=3)
    return Tail(start, gate) if earlier > fitted + gated and fitted and gated else None


def _sample_last_visits(log: Log, config: SplitConfig, most: int) -> Mask:
    """Take some users' last visits; several each, where users are few and histories long."""
    lengths = np.diff(log.visit_offsets.searchsorted(log.offsets))
    wanted = min(most, math.ceil(VALIDATION_SHARE * (lengths - 1).sum()))
    users = np.random.default_rng(0).permutation(np.flatnonzero(lengths >= 2))
    each = math.ceil(wanted / max(len(users), 1))
    depths = np.zeros_like(lengths)
    depths[users] = np.minimum(each, lengths[users] // 2)
    depths[users] *= np.cumsum(depths[users]) - depths[users] < wanted
    firsts = log.visit_offsets[lengths.cumsum() - depths]
    drawn = np.arange(len(log)) >= np.repeat(firsts, log.lengths)
    # An item must not turn cold because its few events were drawn.
    left = np.bincount(log.items, ~drawn & log.is_interest)
    needed = np.flatnonzero(drawn & (left < config.min_item_events)[log.items])
    spared = np.zeros(len(lengths), dtype=np.bool_)
    spared[log.users_of(needed)] = True
    return np.asarray(drawn & ~np.repeat(spared, log.lengths))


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
        return np.asarray(targets[log.has_history[targets]])

    split = replace(
        split,
        log=log,
        training=split.training[events],
        validation=renumbered(split.validation),
        test=renumbered(split.test),
        learned=split.learned[events],
    )
    return split, catalogue.take(np.flatnonzero(kept))


def digests(texts: Iterable[str]) -> Ints:
    """Return a number for each text that is the same on every machine."""
    joined = b"".join(blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(joined, dtype="<i8")
