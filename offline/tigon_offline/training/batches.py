"""A log as batches of predictions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tigon_models.arrays import Floats, Ints, Mask
from tigon_models.networks.gaps import START, GapScheme
from tigon_offline.data.dataset import Log

BATCHES_SORTED_TOGETHER = 50


@dataclass(frozen=True)
class Batch:
    items: Ints  # [sequences, events], padded on the left
    gaps: Ints
    segments: Ints  # 0 for padding
    request: Ints  # [predictions]: one for each sequence, or for each of its positions
    targets: Ints  # [predictions]
    weights: Floats  # [predictions]; 0 where there is nothing to predict
    every_position: bool

    def seen(self) -> tuple[Ints, Ints]:
        """Return the pairs of a prediction and an item in its history that is not its target."""
        length = self.items.shape[1]
        asking = self.segments if self.every_position else self.segments[:, -1:]
        visible = (asking[:, :, None] == self.segments[:, None]) & (asking[:, :, None] > 0)
        if self.every_position:
            visible &= np.tri(length, dtype=np.bool_)
        predictions, places = np.nonzero(visible.reshape(-1, length))
        items = self.items[predictions // asking.shape[1], places]
        other = items != self.targets[predictions]
        return predictions[other], items[other]


class Examples:
    """Each event of a warm item is a target, to be predicted from the events before it."""

    def __init__(self, log: Log, gaps: GapScheme, history: int, warm_count: int) -> None:
        self.log = log
        self._history = history
        self._warm_count = warm_count
        self._tokens = gaps.between(np.roll(log.timestamps, 1), log.timestamps).astype(np.int16)

    @cached_property
    def _positions(self) -> Ints:
        return self.log.positions

    def epoch(self, size: int, every_position: bool, rng: np.random.Generator) -> Sequence[Ints]:
        """Return the sequences of each batch of about `size` predictions, for `batch`."""
        if every_position:
            sequences = self._pack(rng)
            return np.array_split(
                sequences, math.ceil(len(sequences) / max(1, size // self._history))
            )
        targets = np.flatnonzero((self._positions > 0) & (self.log.items < self._warm_count))
        batches = []
        pool = size * BATCHES_SORTED_TOGETHER
        for part in np.array_split(rng.permutation(targets), math.ceil(len(targets) / pool)):
            part = part[np.minimum(self._positions[part], self._history).argsort(kind="stable")]
            batches += np.array_split(part, math.ceil(len(part) / size))
        return [batches[number] for number in rng.permutation(len(batches))]

    def batch(self, sequences: Ints) -> Batch:
        """`sequences` is [sequences] of target events, or [sequences, events] of packed windows."""
        if sequences.ndim == 1:
            lengths = np.minimum(self._positions[sequences], self._history)
            back = np.arange(-lengths.max(), 0)
            present = back >= -lengths[:, None]
            return self._assemble(
                (sequences[:, None] + back) * present, present, back == -lengths[:, None], sequences
            )
        # A window's first event is stored as its complement, and padding as the log's length.
        opens, present = sequences < 0, sequences != len(self.log)
        events = np.where(opens, ~sequences, sequences) * present
        return self._assemble(events, present, opens, events.ravel() + 1)

    def _assemble(self, events: Ints, present: Mask, opens: Mask, targets: Ints) -> Batch:
        every_position = len(targets) == events.size
        items = self.log.items[targets]
        counts = (items < self._warm_count) & (present.ravel() if every_position else True)
        return Batch(
            items=self.log.items[events],
            gaps=np.where(opens, START, self._tokens[events]).astype(np.int64),
            segments=opens.cumsum(axis=1) * present,
            request=self._tokens[targets].astype(np.int64),
            targets=items * counts,
            weights=counts.astype(np.float32),
            every_position=every_position,
        )

    def _pack(self, rng: np.random.Generator) -> Ints:
        """Cut histories into windows, and fit these into sequences with little padding."""
        width = self._history
        sequences = np.full((2 * len(self.log) // width + 2, width), len(self.log), dtype=np.int32)
        used = 0
        with_room: list[list[int]] = [[] for _ in range(width + 1)]
        for start, length in rng.permutation(self._windows(rng)).tolist():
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
        """Return each window's first event and length. A long history is cut anew each epoch."""
        log, width = self.log, self._history
        starts, ends = log.offsets[:-1], log.offsets[1:] - 1
        starts, ends = starts[ends > starts], ends[ends > starts]
        overhang = rng.integers(width, size=len(ends)) * (ends - starts > 2 * width)
        counts = -(-(ends + overhang - starts) // width)
        back = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
        stops = np.repeat(ends + overhang, counts) - back * width
        firsts = np.maximum(stops - width, np.repeat(starts, counts))
        return np.stack([firsts, np.minimum(stops, np.repeat(ends, counts)) - firsts], axis=1)
