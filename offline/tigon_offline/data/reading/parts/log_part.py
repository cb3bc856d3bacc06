"""A log's files that have the same columns, as the steps of reading hand them on."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, groupby

import polars as pl

from tigon_models.errors import InputError
from tigon_offline.data.reading.opening.table import Table
from tigon_offline.data.rows import Rows, column_types, widest_type

# The header of `tigon events export`. In such a file, a row without a user is a guest's.
EXPORT_COLUMNS = [
    "user_id", "item_id", "timestamp", "event_type", "quantity", "value", "order_id",
    "recommendation_id", "event_id", "rating", "context",
]  # fmt: skip


@dataclass(frozen=True)
class LogFile:
    table: Table
    heights: list[int]  # of its blocks of rows


@dataclass(frozen=True)
class LogPart:
    """The files are read as one, so it makes no difference where a log was cut into them.

    `rows` has `user`, `item`, `time`, `type`, `subtype` and `malformed`, and the details under
    their roles' names. Its marks are `guest` for a row that may go without a user, `itemless` for
    one that isn't about an item, such as a page view, and `record` for one that describes an item.
    """

    table: Table  # all the files, whose lines only they know
    files: Sequence[LogFile]
    columns: dict[str, str]
    rows: Rows
    left_out: tuple[str, ...] = ()  # the reasons why rows are no interest, each a mark in `rows`
    numbers: Sequence[int] = (0,)  # each file's position among all of the log's

    @classmethod
    def join(cls, parts: Sequence["LogPart"]) -> "LogPart":
        if len(parts) == 1:
            return parts[0]
        columns: dict[str, str] = {}
        for part in parts:
            columns |= {role: name for role, name in part.columns.items() if role not in columns}
        tables = _with_one_schema([part.table for part in parts])
        table = replace(
            tables[0],
            name=f"{tables[0].name} and {len(tables) - 1:,} more",
            frame=pl.concat([table.frame for table in tables]),
            nested=frozenset().union(*(table.nested for table in tables)),
        )
        files = [LogFile(each, part.rows.heights) for each, part in zip(tables, parts, strict=True)]
        return cls(table, files, columns, Rows.concat([part.rows for part in parts]))

    @property
    def is_export(self) -> bool:
        """Whether `tigon events export` wrote it. Not every release wrote the last columns."""
        return self.table.columns[:8] == EXPORT_COLUMNS[:8]

    def with_rows(self, rows: Rows) -> "LogPart":
        return replace(self, rows=rows)

    def with_cells(self, *columns: pl.Expr) -> Rows:
        """Return the rows with further values from the files."""
        try:  # a file at a time, since Polars would read ahead in many
            blocks = (file.table.blocks(*columns) for file in self.files)
            return self.rows.beside(chain.from_iterable(blocks))
        except pl.exceptions.PolarsError as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{self.table.name} can't be read: {cause}") from None

    def each_file(self) -> Iterator[tuple[Table, Rows]]:
        parts = self.rows.split(len(file.heights) for file in self.files)
        return zip((file.table for file in self.files), parts, strict=True)

    def runs(self) -> Iterator[tuple[int, Rows]]:
        """Yield the rows of files that follow each other in the log, after the first's number."""
        runs = [list(run) for _, run in groupby(enumerate(self.numbers), lambda n: n[1] - n[0])]
        shares = self.rows.split(sum(len(self.files[n].heights) for n, _ in run) for run in runs)
        return zip((run[0][1] for run in runs), shares, strict=True)

    def place(self, row: int) -> str:
        return place_in(self.files, row)


def _with_one_schema(tables: Sequence[Table]) -> list[Table]:
    """A column that a file lacks is null there. One that no type can hold is left out."""
    schemas = [table.frame.collect_schema() for table in tables]
    joined = pl.Schema()
    for name, found in column_types(schemas).items():
        if len({dtype.is_nested() for dtype in found}) <= 1:
            with suppress(pl.exceptions.PolarsError):
                joined[name] = widest_type(found)

    def aligned(table: Table, schema: pl.Schema) -> Table:
        places = {name: pl.nth(n) for n, name in enumerate(schema)}
        columns = (places.get(n, pl.lit(None)).cast(t).alias(n) for n, t in joined.items())
        return table if schema == joined else replace(table, frame=table.frame.select(columns))

    return list(map(aligned, tables, schemas))


def place_in(files: Sequence[LogFile], row: int) -> str:
    for file in files[:-1]:
        if row < (height := sum(file.heights)):
            return file.table.place(row)
        row -= height
    return files[-1].table.place(row)
