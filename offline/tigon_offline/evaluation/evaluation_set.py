"""One model, with the events that it may be scored on and those that it could train on."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from tigon_models.arrays import Ints, Mask
from tigon_models.catalogue.items import ItemRecord
from tigon_models.catalogue.live import NO_ROW
from tigon_models.errors import InputError, RequestError
from tigon_models.query import Mode, Query
from tigon_models.ranker import Ranker
from tigon_offline.config.schema import SplitConfig
from tigon_offline.data.dataset import Catalogue, Dataset, Log
from tigon_offline.data.held_out import event_keys, unseen_targets
from tigon_offline.data.splits import split_log, visits_around
from tigon_offline.evaluation.cases import Cases
from tigon_offline.evaluation.metrics import target_ranks
from tigon_offline.evaluation.serving import served_lists

K = 10
WARM, COLD, NEW, UNKNOWN = KINDS = ("warm", "cold", "new", "unknown")


@dataclass(frozen=True, kw_only=True)
class QuerySettings:
    """How every target is asked for. None means the model's default."""

    exclude_seen: bool
    mode: Mode | None = None
    beam: int | None = None
    gives_now: bool = False

    def queries(self, cases: Cases) -> Iterator[Query]:
        return cases.queries(
            k=K,
            gives_now=self.gives_now,
            exclude_seen=self.exclude_seen,
            mode=self.mode,
            beam=self.beam,
        )


@dataclass(frozen=True)
class EvaluationSet:
    ranker: Ranker
    cases: Cases
    unseen: Ints  # every event that may be scored, of which the cases are some
    description: str  # of those events

    @classmethod
    def of(cls, ranker: Ranker, dataset: Dataset) -> "EvaluationSet":
        dataset, targets, description = unseen_targets(dataset, ranker.bundle)
        return cls(ranker, Cases(dataset, targets), targets, description)

    def ranks(self, settings: QuerySettings) -> Ints:
        """Return each target's place in its served list of K, from 0, or `metrics.MISSED`."""
        lists = served_lists(self.ranker, settings.queries(self.cases))
        return target_ranks(lists, self.cases.target_ids)

    def take(self, chosen: Ints | Mask) -> "EvaluationSet":
        return replace(self, cases=Cases(self.cases.dataset, self.cases.targets[chosen]))

    def sample(self, count: int | None) -> "EvaluationSet":
        """Keep at most `count` cases, at random places that depend only on how many there are."""
        return self.take(np.sort(np.random.default_rng(0).permutation(len(self.cases))[:count]))

    @cached_property
    def item_kinds(self) -> Ints:
        """What each item of the data set is to the model, as an index into KINDS."""
        manifest = self.ranker.bundle.manifest
        rows = self.ranker.catalogue.rows_of(self.cases.item_ids)
        kinds = np.searchsorted([manifest.warm_count, manifest.item_count], rows, side="right")
        return np.where(rows == NO_ROW, KINDS.index(UNKNOWN), kinds)

    @cached_property
    def groups(self) -> dict[str, Mask]:
        """The cases of each kind, and all of them."""
        kinds = self.item_kinds[self.cases.dataset.log.items[self.cases.targets]]
        masks = {name: kinds == number for number, name in enumerate(KINDS)}
        return {"all": np.ones(len(kinds), dtype=np.bool_), **masks}

    @property
    def trained_on(self) -> dict[str, Any]:
        return self.ranker.bundle.manifest.trained_on

    @cached_property
    def later(self) -> Mask:
        """Which events of the log come after the model's training data."""
        later: Mask = self.cases.dataset.log.timestamps > self.trained_on["last_timestamp"]
        return later

    @cached_property
    def training_events(self) -> Mask:
        """The events that the model learned: not later ones, nor any of a held-out visit."""
        log, config = self.cases.dataset.log, SplitConfig(**self.trained_on["split"])
        training, caught_up = ~self.later, self.trained_on.get("caught_up", False)
        if not training.any():
            return training
        earlier = log.keep(training)
        if config.kind == "leave-one-out":
            before, after = visits_around(earlier)
            training[~self.later] = (before + after < 2) | (after >= (1 if caught_up else 2))
        elif not caught_up:
            sampling = SplitConfig(min_item_events=config.min_item_events)
            training[~self.later] = split_log(earlier, sampling).training
        # Whatever the log that was given, no baseline learns a target's visit.
        return training & ~np.isin(log.visit_starts, log.visit_starts[self.unseen])

    @cached_property
    def training_log(self) -> Log:
        """Those events, without the ones of items that were hidden from the model."""
        log = self.cases.dataset.log
        return log.keep(self.training_events & (self.item_kinds < KINDS.index(NEW))[log.items])


def register_missing(ranker: Ranker, catalogue: Catalogue) -> tuple[int, int]:
    """Register the items that the model lacks, as POST /items does.

    Returns how many were registered, and how many the service would refuse for their vectors.
    """
    embedder, now = ranker.embedder, int(time.time())
    rows = ranker.catalogue.rows_of(catalogue.item_ids.to_list())
    missing = catalogue.take(np.flatnonzero(rows == NO_ROW))
    records = []
    for row, attributes in enumerate(missing.iter_attributes()):
        record = ItemRecord(item_id=missing.item_ids[row], attributes=attributes, registered_at=now)
        if embedder.takes_vectors:
            given = () if missing.embeddings is None else missing.embeddings[row]
            try:
                vector = embedder.check_vector(given)
            except RequestError:
                continue
            record = replace(record, embedding=vector, encoder=embedder.fingerprint)
        records.append(record)
    if records:
        ranker.catalogue.apply(ranker.catalogue.prepare(records))
    return len(records), len(missing) - len(records)


def shared_targets(
    first: EvaluationSet, second: EvaluationSet
) -> tuple[EvaluationSet, EvaluationSet]:
    """Cut two evaluation sets down to the targets that both have, in the same order."""
    theirs = _places(second.cases)
    pairs = [(place, theirs[key]) for key, place in _places(first.cases).items() if key in theirs]
    if not pairs:
        raise InputError(
            "--against: no event is held out from both models or later than both; "
            "train them with the same --split, or give newer events"
        )
    own, other = np.array(sorted(pairs)).T
    return first.take(own), second.take(other)


def _places(cases: Cases) -> dict[tuple[int, int], int]:
    """Name each case by its event and, as a log may repeat an event, by the copies after it."""
    copies: Counter[int] = Counter()
    places = {}
    for place, key in reversed(list(enumerate(event_keys(cases.dataset, cases.targets).tolist()))):
        places[key, copies[key]] = place
        copies[key] += 1
    return places
