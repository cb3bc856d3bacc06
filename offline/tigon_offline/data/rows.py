"""A table of any length, of which one block at a time is in memory.

Expressions given to it must work row by row. What needs other rows goes through `grouped` or
`over`, which first bring those rows together on disk, as a database's hash partitioning does.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, repeat
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from tigon_offline.data.scratch import Scratch, Span

BLOCK_ROWS = 200_000
SAMPLE_ROWS = 200_000
ROW, COUNT = "\0row", "\0count"  # named so that no column of a file can clash with them
_PART, _POSITION = "\0part", "\0position"
_MOST_PARTS = 64  # of one pass; a longer table takes another


class _Block(NamedTuple):
    height: int
    columns: dict[str, pl.DataFrame | Span]  # the frame that holds each


class Rows:
    def __init__(self, blocks: Sequence[_Block], schema: pl.Schema, scratch: Scratch) -> None:
        self._blocks, self.schema, self.scratch = blocks, schema, scratch

    @classmethod
    def of(cls, frames: Iterable[pl.DataFrame], scratch: Scratch | None = None) -> "Rows":
        """Keep one or more frames of one schema."""
        return cls._of_blocks(_cut(frames, repeat(BLOCK_ROWS)), scratch or Scratch())

    @classmethod
    def held(cls, frame: pl.DataFrame) -> "Rows":
        """Wrap a frame that is in memory anyway."""
        return cls._of_blocks([frame], Scratch(math.inf))

    @classmethod
    def _of_blocks(cls, frames: Iterable[pl.DataFrame], scratch: Scratch) -> "Rows":
        blocks, schema = [], pl.Schema()
        for frame in frames:
            blocks.append(_Block(len(frame), dict.fromkeys(frame.columns, scratch.keep(frame))))
            schema = frame.schema
        return cls(blocks, schema, scratch)

    @classmethod
    def concat(cls, parts: Sequence["Rows"]) -> "Rows":
        """A column that a part lacks is null there. Types that differ widen, as far as text."""
        if len(parts) == 1:
            return parts[0]
        types = column_types(part.schema for part in parts)
        schema = pl.Schema({name: widest_type(each) for name, each in types.items()})
        return cls([block for part in parts for block in part._blocks], schema, parts[0].scratch)

    def __len__(self) -> int:
        return sum(self.heights)

    def __contains__(self, name: str) -> bool:
        return name in self.schema

    @property
    def heights(self) -> list[int]:
        return [block.height for block in self._blocks]

    def split(self, block_counts: Iterable[int]) -> Iterator["Rows"]:
        """Undo `concat`."""
        start = 0
        for stop in accumulate(block_counts):
            yield Rows(self._blocks[start:stop], self.schema, self.scratch)
            start = stop

    def as_schema(self, schema: pl.Schema) -> "Rows":
        """Cast the columns. One that the rows lack is null."""
        blocks = [
            _Block(height, {name: columns[name] for name in schema if name in columns})
            for height, columns in self._blocks
        ]
        return Rows(blocks, schema, self.scratch)

    def only(self, *names: str) -> "Rows":
        return self.as_schema(pl.Schema({name: self.schema[name] for name in names}))

    def drop(self, *names: str) -> "Rows":
        return self.only(*(name for name in self.schema if name not in names))

    def blocks(self, *names: str) -> Iterator[pl.DataFrame]:
        """Yield these columns, or else all. ROW is each row's position."""
        names, start = names or tuple(self.schema), 0
        for height, holders in self._blocks:
            loaded: dict[Span, pl.DataFrame] = {}
            columns = []
            for name in names:
                if isinstance(holder := holders.get(name), Span):
                    if holder not in loaded:
                        loaded[holder] = holder.load([n for n in names if holders.get(n) is holder])
                    holder = loaded[holder]
                if holder is not None:
                    column = holder.get_column(name)
                elif name == ROW:
                    column = pl.Series(ROW, np.arange(start, start + height))
                else:
                    column = pl.Series(name).extend_constant(None, height)
                dtype = self.schema.get(name, column.dtype)
                columns.append(column if column.dtype == dtype else column.cast(dtype))
            yield pl.DataFrame(columns)
            start += height

    def collect(self, *names: str) -> pl.DataFrame:
        return pl.concat(self.blocks(*names), rechunk=True)

    def lazy(self) -> pl.LazyFrame:
        return lazy_frame(self.blocks, self.schema)

    def beside(self, frames: Iterable[pl.DataFrame]) -> "Rows":
        """Add or replace columns, from frames of any height that have as many rows in all."""
        added = Rows._of_blocks(_cut(frames, self.heights), self.scratch)
        assert added.heights == self.heights
        pairs = zip(self._blocks, added._blocks, strict=True)
        blocks = [_Block(new.height, old.columns | new.columns) for old, new in pairs]
        return Rows(blocks, pl.Schema({**self.schema, **added.schema}), self.scratch)

    def with_columns(self, *columns: pl.Expr, **named: pl.Expr) -> "Rows":
        columns += tuple(column.alias(name) for name, column in named.items())
        return self.beside(self.select(*columns)) if columns else self

    def select(self, *columns: pl.Expr, where: pl.Expr | None = None) -> Iterator[pl.DataFrame]:
        """Yield the values of some rows at a time. `pl.col(ROW)` may be among them."""
        needed = [*columns, *([] if where is None else [where])]
        names = dict.fromkeys(name for each in needed for name in each.meta.root_names())
        outputs = [column.meta.output_name() for column in columns]
        for block in _joined(self.blocks(*names or [ROW])):
            chosen = block if where is None else block.filter(where)
            yield pl.DataFrame(list(map(chosen.with_columns(columns).get_column, outputs)))

    def map(self, change: Callable[[pl.DataFrame], pl.DataFrame]) -> "Rows":
        return Rows.of(map(change, self.blocks()), self.scratch)

    def filter(self, condition: pl.Expr) -> "Rows":
        return Rows.of(self.select(*map(pl.col, self.schema), where=condition), self.scratch)

    def count(self, condition: pl.Expr) -> int:
        return sum(int(block.to_series().sum()) for block in self.select(condition))

    def any(self, condition: pl.Expr) -> bool:
        return any(block.to_series().any() for block in self.select(condition))

    def max(self, column: pl.Expr) -> Any:
        return pl.concat(block.max() for block in self.select(column)).max().item()

    def head(self, count: int, *columns: pl.Expr, where: pl.Expr | None = None) -> pl.DataFrame:
        return next(_cut(self.select(*columns, where=where), [count]))

    def sample(self, *names: str, where: pl.Expr | None = None) -> pl.DataFrame:
        """Return up to SAMPLE_ROWS from all over the table, the same however it is cut."""
        total = len(self) if where is None else self.count(where)
        step, seen, parts = max(math.ceil(total / SAMPLE_ROWS), 1), 0, []
        for block in self.select(*map(pl.col, names), where=where):
            parts.append(own_strings(block.gather_every(step, -seen % step)))
            seen += len(block)
        return pl.concat(parts, rechunk=True)

    def counts(self, *columns: pl.Expr, where: pl.Expr | None = None) -> pl.DataFrame:
        """Return the distinct values as they first occur, with their COUNT and their first ROW."""
        names = [column.meta.output_name() for column in columns]
        totals = pl.col(COUNT).sum(), pl.col(ROW).first()
        parts: list[pl.DataFrame] = []

        def merged(frames: Iterable[pl.DataFrame]) -> pl.DataFrame:
            return own_strings(pl.concat(frames).group_by(names, maintain_order=True).agg(totals))

        one = pl.lit(1, pl.Int64).alias(COUNT)
        for block in self.select(*columns, one, pl.col(ROW), where=where):
            parts.append(merged([block]) if len(block) else block)
            if sum(map(len, parts)) > 2 * len(parts[0]) + BLOCK_ROWS:
                parts = [merged(parts)]
        return parts[0] if len(parts) == 1 else merged(parts)

    def distinct(self, column: pl.Expr, where: pl.Expr | None = None) -> pl.Series:
        """Return the values other than null, as they first occur."""
        return self.counts(column, where=where).to_series().drop_nulls()

    def count_distinct(self, column: pl.Expr) -> int:
        values = Rows.of((b.drop_nulls().unique() for b in self.select(column)), self.scratch)
        return sum(group.n_unique() for group in values.grouped(pl.col(*values.schema)))

    def grouped(self, key: pl.Expr) -> Iterator[pl.DataFrame]:
        """Yield frames that each hold all the rows of some keys, in their order."""
        return self._parts(lambda _, count, depth: key.hash(depth) % count)

    def in_order(self, key: pl.Expr, *then: pl.Expr) -> Iterator[pl.DataFrame]:
        """Yield the rows after a stable sort. Those of one `key`, a number, are in one frame."""

        def labels(rows: Rows, count: int, _: int) -> pl.Expr:
            step = len(rows) // (100 * count) + 1
            keys = pl.concat(b.gather_every(step) for b in rows.select(key)).to_series().sort()
            cuts = keys.gather_every(math.ceil(len(keys) / count)).unique(maintain_order=True)
            # A key that most rows have must still be parted from those on both sides of it.
            cuts = pl.concat([cuts, cuts.tail(1) + 1]) if len(cuts) <= 2 else cuts
            return pl.lit(cuts).search_sorted(key, "right")

        return (part.sort(key, *then, maintain_order=True) for part in self._parts(labels))

    def over(self, key: str, derive: Callable[[pl.DataFrame], pl.DataFrame], *names: str) -> "Rows":
        """Add the columns that `derive` makes of some keys' rows. Keyless rows go anywhere."""
        position = pl.col(_POSITION)
        keyed = self.only(key, *names).with_columns(pl.col(ROW).alias(_POSITION))
        groups = keyed.grouped(pl.coalesce(key, position.cast(pl.String)))
        derived = Rows.of((derive(g).with_columns(g[_POSITION]) for g in groups), self.scratch)
        return self.beside(frame.drop(_POSITION) for frame in derived.in_order(position))

    def _parts(
        self, labels: Callable[["Rows", int, int], pl.Expr], depth: int = 0
    ) -> Iterator[pl.DataFrame]:
        if len(self) <= BLOCK_ROWS:
            yield self.collect()
            return
        label = labels(self, min(math.ceil(1.25 * len(self) / BLOCK_ROWS), _MOST_PARTS), depth)
        parts: dict[Any, list[_Block]] = {}
        scratch = Scratch(0)  # a file of its own, which goes once the parts are read
        for block in _cut(self.blocks(), repeat(BLOCK_ROWS)):
            labelled = block.with_columns(label.alias(_PART))
            for name, part in labelled.partition_by(_PART, as_dict=True, include_key=False).items():
                parts.setdefault(name, []).extend(Rows._of_blocks([part], scratch)._blocks)
        for name in sorted(parts):
            rows = Rows(parts[name], self.schema, scratch)
            yield from [rows.collect()] if len(parts) == 1 else rows._parts(labels, depth + 1)


def lazy_frame(blocks: Callable[[], Iterable[pl.DataFrame]], schema: pl.Schema) -> pl.LazyFrame:
    """Return a frame that Polars's streaming engine reads block by block, as often as it needs."""

    def source(
        names: list[str] | None, condition: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        left = math.inf if most is None else most
        for block in blocks():
            block = block.head(int(min(left, len(block))))
            left -= len(block)
            block = block if condition is None else block.filter(condition)
            yield block if names is None else block[names]
            if left <= 0:
                return

    return register_io_source(source, schema=schema)


def column_types(schemas: Iterable[pl.Schema]) -> dict[str, set[pl.DataType]]:
    """Return the types that each column has somewhere, other than Null."""
    types: dict[str, set[pl.DataType]] = {}
    for name, dtype in chain.from_iterable(schema.items() for schema in schemas):
        types.setdefault(name, set()).update({dtype} - {pl.Null()})
    return types


def widest_type(types: set[pl.DataType]) -> pl.DataType:
    if len(types) <= 1:
        return next(iter(types), pl.Null())
    if not all(each.is_numeric() or each.is_nested() for each in types):
        return pl.String()
    frames = (pl.DataFrame(schema={"": each}) for each in types)
    return pl.concat(frames, how="vertical_relaxed").dtypes[0]


def _cut(frames: Iterable[pl.DataFrame], heights: Iterable[int]) -> Iterator[pl.DataFrame]:
    """Yield the rows in frames of these heights, until either runs out. There is at least one."""
    frames = iter(frames)
    held, is_first = [next(frames)], True
    for height in heights:
        length = sum(map(len, held))
        while length < height and (frame := next(frames, None)) is not None:
            held.append(frame)
            length += len(frame)
        if length or is_first or not height:
            joined = pl.concat(held) if len(held) > 1 else held[0]
            yield (joined if length <= height else joined.head(height)).rechunk()
            held, is_first = [joined.slice(height)], False
        if length < height:
            return


def _joined(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Join short frames. Each of a log's files is a block, and a step has a cost for each frame."""
    held, length = [], 0
    for frame in frames:
        held.append(frame)
        if (length := length + len(frame)) >= BLOCK_ROWS // 4:
            yield pl.concat(held, rechunk=len(held) > 1)
            held, length = [], 0
    if held:
        yield pl.concat(held, rechunk=len(held) > 1)


def own_strings(frame: pl.DataFrame) -> pl.DataFrame:
    """Adding nothing copies the strings, which lets go of the block that they came from."""
    return pl.DataFrame([each + "" if each.dtype == pl.String else each for each in frame])
