"""A log and its catalogue, in the form that training and evaluation read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tigon_models.arrays import Floats, Ints, Mask
from tigon_models.attributes import Attributes


@dataclass(frozen=True)
class Log:
    """Events grouped by user, each user's in time order, ties in file order."""

    user_ids: pl.Series  # [users], strings
    offsets: Ints  # [users + 1]; user u owns the events offsets[u]:offsets[u + 1]
    items: Ints  # [events], rows of the catalogue
    timestamps: Ints  # [events], Unix seconds

    def __len__(self) -> int:
        return len(self.items)

    @property
    def lengths(self) -> Ints:
        """Each user's number of events: [users]."""
        return np.diff(self.offsets)

    @property
    def users(self) -> Ints:
        """Each event's user: [events]."""
        return np.repeat(np.arange(len(self.user_ids)), self.lengths)

    @property
    def positions(self) -> Ints:
        """How many of its user's events precede each event: [events]."""
        return np.arange(len(self)) - np.repeat(self.offsets[:-1], self.lengths)

    def keep(self, events: Mask) -> "Log":
        """Return the log of the chosen events. Users left with none are dropped."""
        counts = np.bincount(self.users[events], minlength=len(self.user_ids))
        offsets = np.concatenate([[0], np.cumsum(counts[counts > 0])])
        user_ids = self.user_ids.filter(counts > 0)
        return Log(user_ids, offsets, self.items[events], self.timestamps[events])


@dataclass(frozen=True)
class Catalogue:
    """Every item of the catalogue file, in file order, then those that only the log names."""

    item_ids: pl.Series  # [items], strings
    attributes: pl.DataFrame  # [items, columns], JSON-like types; may have no columns
    text_columns: tuple[str, ...] = ()
    field_columns: tuple[str, ...] = ()
    embeddings: Floats | None = None  # [items, width]; zeros for an item that was given none

    def __len__(self) -> int:
        return len(self.item_ids)

    def take(self, rows: Ints) -> "Catalogue":
        return replace(
            self,
            item_ids=self.item_ids.gather(rows),
            attributes=self.attributes[rows] if self.attributes.width else self.attributes,
            embeddings=None if self.embeddings is None else self.embeddings[rows],
        )

    def iter_attributes(self) -> Iterator[Attributes]:
        """Yield each item's attributes, without the empty ones."""
        if not self.attributes.width:
            yield from ({} for _ in range(len(self)))
            return
        for row in self.attributes.iter_rows(named=True):
            yield {name: value for name, value in row.items() if value is not None}


@dataclass(frozen=True)
class Dataset:
    log: Log
    catalogue: Catalogue
