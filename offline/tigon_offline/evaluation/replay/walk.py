"""Takes a ranker through a log in time order, as a shop's traffic would."""

from collections.abc import Iterator

import numpy as np

from tigon_models.arrays import Ints
from tigon_models.catalogue.live import NO_ROW
from tigon_models.ranker import MAX_BATCH, Ranker
from tigon_offline.data.stream import EventStream, renumbered_types
from tigon_offline.evaluation.evaluation_set import register_missing
from tigon_offline.evaluation.replay.visits import Visits


def walk(ranker: Ranker, visits: Visits, times: Ints, *, since: int, live: bool) -> Iterator[slice]:
    """Yield runs of the sorted `times`, each once the ranker has seen what is strictly earlier.

    The ranker starts out knowing the events up to `since`. An item that it lacks is registered
    after its first event. Its counts follow the events if they are `live`. It stays changed.
    """
    log, catalogue = visits.dataset.log, visits.dataset.catalogue
    first_times = np.full(len(catalogue), np.iinfo(np.int64).max)
    np.minimum.at(first_times, log.items, log.timestamps)
    missing = np.flatnonzero(ranker.catalogue.rows_of(visits.item_ids) == NO_ROW)
    missing = missing[first_times[missing].argsort(kind="stable")]
    registered_by = first_times[missing].searchsorted(times)

    counted, counted_by = 0, np.zeros_like(times)
    if live:
        indexes = ranker.catalogue.item_indexes.of_ids(visits.item_ids)
        types = renumbered_types(log, ranker.model.event_types)
        stream = EventStream(log, visits.item_ids, indexes, types)
        counted = int(stream.timestamps.searchsorted(since, "right"))
        counted_by = np.maximum(stream.timestamps.searchsorted(times), counted)

    registered, steps = 0, registered_by + counted_by
    start = 0
    while start < len(times):
        stop = min(int(steps.searchsorted(steps[start], "right")), start + MAX_BATCH)
        if registered < registered_by[start]:
            register_missing(ranker, catalogue.take(missing[registered : registered_by[start]]))
            registered = registered_by[start]
        if live:
            for events in stream.blocks(counted, int(counted_by[start])):
                ranker.count(events)
            counted = int(counted_by[start])
        yield slice(start, stop)
        start = stop
