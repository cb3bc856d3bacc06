"""One file or data frame, whatever its format was."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from tigon_models.catalogue.items import ItemRecord
from tigon_models.cells import NULLS, CatalogueReading
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import PLACES_SHOWN, Skipped
from tigon_offline.data.rows import BLOCK_ROWS
from tigon_offline.data.rows import ROW as ROW

HEADER_SEARCH_ROWS = 100
# A Boolean column that a reader adds when some rows could not be split into their cells.
MALFORMED = "\0malformed"
SHARERS = "\0sharers"  # of a row that came from a cell of several items: how many there were
# A catalogue's working column, named so that no attribute can clash with it.
ID = "\0id"
_POLARS_PATTERN = re.compile(r"\*|\^.*\$")  # Polars takes such a name for a set of columns


def _from_one(rows: list[int]) -> list[int]:
    return [row + 1 for row in rows]


@dataclass(frozen=True, kw_only=True)
class Table:
    name: str
    form: str  # the format, in words
    frame: pl.LazyFrame
    unit: str = "row"
    lines: Callable[[list[int]], list[int]] = _from_one  # where in the file these rows are
    separator: str | None = None
    warnings: list[str] = field(default_factory=list)
    decisions: list[tuple[str, str]] = field(default_factory=list)  # each with its option
    # Where the format tells numbers from text: whether a column's text is all meant as text.
    declares: Callable[[str], bool] | None = None
    ignored: frozenset[str] = frozenset()
    # A store's or a bundle's items, in place of the frame, and how the bundle's were once read.
    records: Sequence[ItemRecord] | None = None
    reading: CatalogueReading | None = None
    nested: frozenset[str] = frozenset()  # the columns that came out of lists and objects
    item_column: str | None = None  # where flattening had to find it

    @property
    def columns(self) -> list[str]:
        return [name for name in self.frame.collect_schema() if name not in (MALFORMED, SHARERS)]

    @property
    def malformed(self) -> pl.Expr:
        return pl.col(MALFORMED) if MALFORMED in self.frame.collect_schema() else pl.lit(False)

    def collect(self, *columns: pl.Expr) -> pl.DataFrame:
        """Stream the file, keeping only these columns."""
        # Polars notices a line with too many cells only when it parses every column.
        flags = pl.QueryOptFlags(projection_pushdown=self.separator is None)
        return self.frame.select(columns).collect(engine="streaming", optimizations=flags)

    def blocks(self, *columns: pl.Expr, check: bool = False) -> Iterator[pl.DataFrame]:
        """Yield these columns, some rows at a time. To `check` is to parse all of a text's."""
        is_text = self.separator is not None or self.form.startswith("JSON")
        flags = pl.QueryOptFlags(projection_pushdown=not (check and is_text))
        chosen = self.frame.select(columns)
        yield chosen.collect_schema().to_frame()
        yield from chosen.collect_batches(chunk_size=BLOCK_ROWS // 4, optimizations=flags)

    def reshaped(self, frame: pl.LazyFrame, origins: pl.LazyFrame) -> "Table":
        """Take other rows. `origins` has one column: the row that each came from."""

        def lines(rows: list[int]) -> list[int]:
            found = origins.head(max(rows) + 1).with_row_index("new")
            earlier = dict(found.filter(pl.col("new").is_in(rows)).collect().iter_rows())
            return self.lines([earlier[row] for row in rows])

        return replace(self, frame=frame, lines=lines)

    def place(self, row: int) -> str:
        return f"{self.name}, {self.unit} {self.lines([row])[0]}"

    def skipped(self, reason: str, rows: pl.Series, count: int | None = None) -> Skipped:
        """With a `count`, the first few rows will do."""
        lines = self.lines(rows.head(PLACES_SHOWN).to_list())
        return Skipped(self.name, reason, count or len(rows), self.unit, lines)


@dataclass(frozen=True, kw_only=True)
class Expectation:
    """What the caller is looking for in a file."""

    fit: Callable[[Sequence[str]], int]  # how well these cells would do as the header; 0 is not
    options: InputOptions
    header: tuple[str, ...] = ()
    header_optional: bool = False  # `header` is only for files without one of their own
    sheet: str | None = None
    sheet_flag: str

    def rank(self, cells: Sequence[str | None]) -> tuple[int, int]:
        """Order candidate headers. A title row such as "Product" fits too, but is narrower."""
        names = [name for cell in cells if cell and (name := cell.strip())]
        return self.fit(names), len(names)


def column_names(cells: Sequence[str | None]) -> list[str]:
    """Tidy a header row into distinct names. A blank one is named as pandas would name it."""
    names: dict[str, None] = {}
    for position, cell in enumerate(cells):
        name = " ".join((cell or "").replace("\ufeff", "").split()) or f"Unnamed: {position}"
        # The same plain name, so that two `user_id` columns are seen to be ambiguous.
        while name in names:
            name += "_"
        names[name] = None
    return list(names)


def table_of_records(
    records: Sequence[ItemRecord], name: str, reading: CatalogueReading | None = None
) -> Table:
    return Table(
        name=name, form="stored items", frame=pl.LazyFrame(), records=records, reading=reading
    )


def is_usable_name(name: str) -> bool:
    return not name.startswith("\0") and not _POLARS_PATTERN.fullmatch(name)


def attribute_names(frame: pl.DataFrame) -> list[str]:
    return list(filter(is_usable_name, frame.columns))


def without_blanks(frame: pl.DataFrame) -> pl.DataFrame:
    """Make nulls of the attributes' empty cells."""
    texts = [pl.col(name) for name in attribute_names(frame) if frame[name].dtype == pl.String]
    return frame.with_columns(pl.when(~t.str.strip_chars().is_in(NULLS)).then(t) for t in texts)
