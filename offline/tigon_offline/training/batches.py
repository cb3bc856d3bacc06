"""A log as batches of predictions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tigon_models.arrays import Floats, Ints, Mask
from tigon_models.networks.architecture import Dimensions
from tigon_models.networks.gaps import START, GapScheme
from tigon_models.networks.positions import Lines
from tigon_models.ranking.event_types import EventTypes
from tigon_offline.data.dataset import Log

BATCHES_SORTED_TOGETHER = 50


def _ranges(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Return the numbers of all the ranges, and which range each is from."""
    lengths = stops - starts
    owners = np.repeat(np.arange(len(starts)), lengths)
    return np.arange(len(owners)) + (stops - lengths.cumsum())[owners], owners


@dataclass(frozen=True)
class Batch:
    lines: Lines
    gaps: Ints  # [sequences, positions], padded on the left
    segments: Ints  # 0 for padding
    request: Ints  # [predictions]: one for each sequence, or for each of its positions
    targets: Ints  # [targets]
    predictions: Ints  # [targets], the one that should find each
    weights: Floats  # [targets]
    every_position: bool

    def seen(self) -> tuple[Ints, Ints]:
        """Return the pairs of a prediction and an item in its history that is not its target."""
        length = self.segments.shape[1]
        asking = self.segments if self.every_position else self.segments[:, -1:]
        visible = (asking[:, :, None] == self.segments[:, None]) & (asking[:, :, None] > 0)
        if self.every_position:
            visible &= np.tri(length, dtype=np.bool_)
        predictions, columns = np.nonzero(visible.reshape(-1, length))
        places = predictions // asking.shape[1] * length + columns
        bounds = self.lines.positions.searchsorted(np.arange(self.segments.size + 1))
        lines, owners = _ranges(bounds[places], bounds[places + 1])
        predictions, items = predictions[owners], self.lines.rows[lines]
        other = ~np.isin(predictions << 32 | items, self.predictions << 32 | self.targets)
        return predictions[other], items[other]


class Examples:
    """Each warm item that a visit takes is a target, to be predicted from the visits before it."""

    def __init__(
        self,
        log: Log,
        gaps: GapScheme,
        dimensions: Dimensions,
        warm_count: int,
        *,
        weights: Floats | None = None,
        familiar: Mask | None = None,
        stride: int = 2,
    ) -> None:
        """Both are [events]. Of sequences that end in `familiar`, an epoch takes 1 in `stride`."""
        self.log = log
        self._weights = np.broadcast_to(np.float32(1), len(log)) if weights is None else weights
        self._familiar, self._stride = familiar, stride
        self._history = dimensions.history
        self._is_target: Mask = log.is_target & (log.items < warm_count)
        self._tokens = gaps.between(np.roll(log.timestamps, 1), log.timestamps).astype(np.int16)
        types = EventTypes(log.scheme, dimensions.type_count)
        self._types = types.tokens(log.each_type, log.each_kind, log.ratings)
        self._items = log.items
        # Position p holds the events bounds[p]:bounds[p + 1].
        are_visits = dimensions.pools_visits or log.visits is None
        self._bounds = log.visit_offsets if are_visits else np.arange(len(log) + 1)
        self._offsets = self._bounds.searchsorted(log.offsets)
        if log.visits is not None and not dimensions.pools_visits:
            # A basket has no order, so its lines take the one that serving gives them.
            order = np.lexsort((self._types, log.items, log.visits))
            self._items, self._types = log.items[order], self._types[order]

    @property
    def prediction_count(self) -> int:
        """The positions that follow another of their user's."""
        return int(self._offsets[-1]) - len(self.log.user_ids)

    def epoch(self, size: int, every_position: bool, rng: np.random.Generator) -> Sequence[Ints]:
        """Return the sequences of each batch of about `size` predictions, for `batch`."""
        if every_position:
            sequences = self._pack(rng)
            return np.array_split(
                sequences, math.ceil(len(sequences) / max(1, size // self._history))
            )
        targets = np.flatnonzero(self._is_target)
        targets = targets[self._drawn(targets, rng)]
        batches = []
        pool = size * BATCHES_SORTED_TOGETHER
        for part in np.array_split(rng.permutation(targets), math.ceil(len(targets) / pool)):
            part = part[self._histories(part)[1].argsort(kind="stable")]
            batches += np.array_split(part, math.ceil(len(part) / size))
        return [batches[number] for number in rng.permutation(len(batches))]

    def batch(self, sequences: Ints) -> Batch:
        """`sequences` is [sequences] of target events, or [sequences, positions] of windows."""
        if sequences.ndim == 1:
            stops, lengths = self._histories(sequences)
            back = np.arange(-lengths.max(), 0)
            present, opens = back >= -lengths[:, None], back == -lengths[:, None]
            positions = (stops[:, None] + back) * present
            following, predictions = self._bounds[stops], np.arange(len(sequences))
            events, weights = sequences, np.ones(len(sequences), dtype=np.float32)
        else:
            # A window's first position is stored as its complement; padding is the log's length.
            opens, present = sequences < 0, sequences != len(self.log)
            positions = np.where(opens, ~sequences, sequences) * present
            following = self._bounds[positions.ravel() + 1] % len(self.log)
            events, predictions, weights = self._visits_at(following, present.ravel())
        places = np.flatnonzero(present)
        filled = positions.ravel()[places]
        lines, owners = _ranges(self._bounds[filled], self._bounds[filled + 1])
        return Batch(
            lines=Lines(self._items[lines], self._types[lines].astype(np.int64), places[owners]),
            gaps=np.where(opens, START, self._tokens[self._bounds[positions]]).astype(np.int64),
            segments=opens.cumsum(axis=1) * present,
            request=self._tokens[following].astype(np.int64),
            targets=self.log.items[events],
            predictions=predictions,
            weights=weights * self._weights[events],
            every_position=sequences.ndim > 1,
        )

    def _drawn(self, last_events: Ints, rng: np.random.Generator) -> Mask:
        drawn = np.ones(len(last_events), dtype=np.bool_)
        if self._familiar is not None:
            familiar = rng.permutation(np.flatnonzero(self._familiar[last_events]))
            drawn[familiar] = np.arange(len(familiar)) % self._stride == 0
        return drawn

    def _histories(self, events: Ints) -> tuple[Ints, Ints]:
        """Return the position at which each event's history stops, and its length."""
        stops = self._bounds.searchsorted(self.log.visit_starts[events])
        firsts = self._offsets[self._offsets.searchsorted(stops, side="right") - 1]
        return stops, np.minimum(stops - firsts, self._history)

    def _visits_at(self, starts: Ints, present: Mask) -> tuple[Ints, Ints, Floats]:
        """Return the targets of the visits that begin at these events, whose, and their weights."""
        offsets = self.log.visit_offsets
        begins = present & (self.log.visit_starts[starts] == starts)
        stops = np.where(begins, offsets[offsets.searchsorted(starts, side="right")], starts)
        events, predictions = _ranges(starts, stops)
        events, predictions = events[self._is_target[events]], predictions[self._is_target[events]]
        # A large basket counts for more than a small one, but not in proportion.
        weights = np.bincount(predictions)[predictions] ** -0.5
        return events, predictions, weights.astype(np.float32)

    def _pack(self, rng: np.random.Generator) -> Ints:
        """Cut histories into windows, and fit these into sequences with little padding."""
        width = self._history
        shape = 2 * len(self._bounds) // width + 2, width
        sequences = np.full(shape, len(self.log), dtype=np.int32)
        windows = self._windows(rng)
        windows = windows[self._drawn(self._bounds[windows.sum(axis=1)], rng)]
        used = 0
        with_room: list[list[int]] = [[] for _ in range(width + 1)]
        for start, length in map(np.ndarray.tolist, rng.permutation(windows)):
            room = next((room for room in range(length, width) if with_room[room]), width)
            if room == width:
                sequence, used = used, used + 1
            else:
                sequence = with_room[room].pop()
            sequences[sequence, width - room : width - room + length] = range(start, start + length)
            sequences[sequence, width - room] = ~start
            with_room[room - length].append(sequence)
        return sequences[rng.permutation(used)].astype(np.int64)

    def _windows(self, rng: np.random.Generator) -> Ints:
        """Return each window's first position and length. A long history is cut anew each epoch."""
        width = self._history
        starts, ends = self._offsets[:-1], self._offsets[1:] - 1
        starts, ends = starts[ends > starts], ends[ends > starts]
        overhang = rng.integers(width, size=len(ends)) * (ends - starts > 2 * width)
        counts = -(-(ends + overhang - starts) // width)
        back = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        stops = np.repeat(ends + overhang, counts) - back * width
        firsts = np.maximum(stops - width, np.repeat(starts, counts))
        return np.stack([firsts, np.minimum(stops, np.repeat(ends, counts)) - firsts], axis=1)
