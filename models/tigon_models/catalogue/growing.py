"""Arrays that grow by rows."""

import math
import mmap
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Ints, unit_rows


def _mapped(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """On the heap, each outgrown buffer would leave a hole that stays resident."""
    pages = mmap.mmap(-1, max(math.prod(shape) * dtype.itemsize, 1), access=mmap.ACCESS_COPY)
    return np.ndarray(shape, dtype, pages)


class GrowingArray:
    """Appends in amortised constant time. `values` is a view that growing replaces."""

    def __init__(self, initial: NDArray[Any], *, copy: bool = True) -> None:
        self._buffer = self.values = initial.copy() if copy else initial

    def own(self) -> None:
        """Make writable an array that was not copied."""
        if not self.values.flags.writeable:
            self._buffer = self.values = self.values.copy()

    def extend(self, rows: NDArray[Any]) -> None:
        used = len(self.values)
        needed = used + len(rows)
        if needed > len(self._buffer):
            shape = (needed + needed // 4 + 64, *self._buffer.shape[1:])
            self._buffer = _mapped(shape, self._buffer.dtype)
            self._buffer[:used] = self.values
        self._buffer[used:needed] = rows
        self.values = self._buffer[:needed]

    def grow_to(self, length: int, fill: float = 0) -> None:
        if (missing := length - len(self.values)) > 0:
            self.extend(np.full((missing, *self.values.shape[1:]), fill, self.values.dtype))


class RowTable:
    """A bundle's read-only rows, followed by rows of this process's own."""

    def __init__(self, bundled: NDArray[Any]) -> None:
        self.bundled = bundled
        self.added = GrowingArray(bundled[:0])

    def take(self, rows: Ints) -> NDArray[Any]:
        taken = self.bundled.take(rows, axis=0, mode="clip")
        if len(self.added.values) and (is_added := rows >= len(self.bundled)).any():
            taken[is_added] = self._added_rows(rows[is_added] - len(self.bundled))
        return taken

    def _added_rows(self, slots: Ints) -> NDArray[Any]:
        return self.added.values.take(slots, axis=0)

    def put(self, rows: Ints, values: Any) -> None:
        slots = rows - len(self.bundled)
        self.added.grow_to(int(slots.max()) + 1)
        self.added.values[slots] = values


class CompactUnitRows(RowTable):
    """For unit vectors, of which it keeps its own in 8 bits. A cosine is then good to 0.002."""

    def __init__(self, bundled: NDArray[Any]) -> None:
        self.bundled = bundled
        self.added = GrowingArray(bundled[:0].astype(np.int8))

    def _added_rows(self, slots: Ints) -> NDArray[Any]:
        return unit_rows(super()._added_rows(slots).astype(np.float32))

    def put(self, rows: Ints, values: Any) -> None:
        largest = np.abs(values).max(axis=1, keepdims=True, initial=1e-12)
        super().put(rows, np.round(127 / largest * values))
