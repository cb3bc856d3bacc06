"""A column of IDs as small integers, so that the work on strings is done once per ID."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tigon_models.arrays import Ints, Mask

_BLOCK = 1 << 16  # rows at a time, so that intermediate arrays stay in the cache
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Coded:
    ids: pl.Series  # may hold nulls, repeats and IDs that no row uses
    codes: NDArray[np.int32]  # [rows], positions in `ids`

    @classmethod
    def of(cls, column: pl.Series) -> "Coded":
        """Code a column of strings, several times faster than a cast to Categorical."""
        return cls.of_blocks(lambda: [column], len(column))

    @classmethod
    def of_blocks(cls, blocks: Callable[[], Iterable[pl.Series]], length: int) -> "Coded":
        """Code a column that is gone through three times, a block at a time."""

        def spans() -> Iterator[tuple[int, int, pl.Series]]:
            start = 0
            for block in blocks():
                yield start, (start := start + len(block)), block

        for seed in count():
            hashes = np.empty(length, np.uint64)
            for start, stop, block in spans():
                hashes[start:stop] = block.hash(seed).to_numpy()
            codes, examples = _number_hashes(hashes)
            del hashes
            rows = examples[order := examples.argsort()]
            # Adding nothing copies the strings, which lets go of their block.
            ids = pl.concat(
                block.gather(rows[slice(*rows.searchsorted([start, stop]))] - start) + ""
                for start, stop, block in spans()
            )
            ids = ids.rechunk().gather(order.argsort())
            # Two IDs share a hash about once in 30 million logs of a million users.
            if all(ids.gather(codes[start:stop]).equals(block) for start, stop, block in spans()):
                break
        return cls(ids, codes)

    def where(self, chosen: pl.Series) -> Mask:
        """Spread a truth about each ID over the rows."""
        if not chosen.any():
            return np.zeros(len(self.codes), dtype=np.bool_)
        return chosen.fill_null(False).to_numpy()[self.codes]

    def ranks(self) -> tuple[pl.Series, NDArray[np.int32]]:
        """Return the distinct IDs in use, sorted, and each row's position among them."""
        used = np.zeros(len(self.ids), dtype=np.bool_)
        used[self.codes] = True
        codes = np.flatnonzero(used)
        ids = self.ids.filter(used)
        numbers = _whole_numbers(ids)
        order = codes.take((ids if numbers is None else numbers).arg_sort().to_numpy())
        ranked = self.ids.gather(order)
        first = ranked.is_first_distinct()  # a guest's null too, or its rank would be -1
        ranks = np.zeros(len(self.ids), dtype=np.int32)
        ranks[order] = np.cumsum(first.to_numpy()) - 1
        return ranked.filter(first), ranks[self.codes]


def positions(ids: pl.Series, among: pl.Series) -> pl.Series:
    """Return where each ID is in a list of distinct IDs; null where it isn't."""
    known = among.to_frame("id").with_row_index("position")
    return ids.to_frame("id").join(known, on="id", how="left", maintain_order="left")["position"]


def _whole_numbers(ids: pl.Series) -> pl.Series | None:
    """Return the IDs as numbers, if each is the one plain spelling of a number: not 007 or +7."""
    if not ids.head(100).cast(pl.UInt32, strict=False).count():
        return None
    # Lazily, so that all cores share the work.
    text = pl.first()
    number = text.cast(pl.UInt32, strict=False)
    odd = (number.is_null() & text.is_not_null()) | ((text < "1") & (text != "0"))
    frame = ids.to_frame().lazy().select(number=number, odd=odd).collect()
    return None if frame["odd"].any() else frame["number"]


def _number_hashes(hashes: NDArray[np.uint64]) -> tuple[NDArray[np.int32], Ints]:
    """Number the distinct hashes. Return each row's number, and a row for each number.

    A hash claims the table slot that its top bits name. Rows that find another hash in their slot
    are numbered by a further round, with the bits mixed anew.
    """
    bits = max((len(hashes) // 4).bit_length(), 4)
    owners = np.zeros(1 << bits, dtype=np.int32)  # the number of the slot's hash, plus one
    claimed = np.empty(min(len(hashes), 1 << bits), dtype=np.uint64)
    examples = np.empty(len(claimed), dtype=np.int64)
    numbers = np.empty(len(hashes), dtype=np.int32)
    displaced = [np.empty(0, dtype=np.int64)]
    total = 0
    for start in range(0, len(hashes), _BLOCK):
        block = hashes[start : start + _BLOCK]
        slots = (block >> np.uint64(64 - bits)).view(np.int64)
        found = owners.take(slots)
        if len(new := np.flatnonzero(found == 0)):
            free = slots[new]
            owners[free] = new
            winners = new[owners[free] == new]
            claimed[total : total + len(winners)] = block[winners]
            examples[total : total + len(winners)] = start + winners
            owners[slots[winners]] = np.arange(total + 1, total + len(winners) + 1)
            total += len(winners)
            found[new] = owners[free]
        found -= 1
        numbers[start : start + _BLOCK] = found
        displaced.append(start + np.flatnonzero(claimed.take(found) != block))
    rows = np.concatenate(displaced)
    if not len(rows):
        return numbers, examples[:total]
    later_numbers, later_examples = _number_hashes(hashes[rows] * _MIXER)
    numbers[rows] = total + later_numbers
    return numbers, np.concatenate([examples[:total], rows[later_examples]])
