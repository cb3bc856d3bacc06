"""One file of a log, as the steps of reading hand it on."""

from dataclasses import dataclass, field

import polars as pl

from tigon_models.arrays import Mask
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.flattening.item_fields import field_cells
from tigon_offline.data.reading.grouping.coded import Coded
from tigon_offline.data.reading.opening.table import Table

# The header of `tigon events export`. In such a file, a row without a user is a guest's.
EXPORT_COLUMNS = [
    "user_id", "item_id", "timestamp", "event_type", "quantity", "value", "order_id",
    "recommendation_id", "event_id", "rating", "context",
]  # fmt: skip


@dataclass(frozen=True)
class LogPart:
    table: Table
    columns: dict[str, str]
    users: Coded
    items: Coded
    rest: pl.DataFrame  # time, type, malformed
    details: pl.DataFrame  # quantity, value, order ID and rating, as the file has and names them
    guests: Mask  # the rows that may go without a user
    itemless: Mask  # the rows that aren't about an item, such as page views
    records: Mask  # the rows that describe an item, and are no user's event
    left_out: dict[str, Mask] = field(default_factory=dict)  # rows that are no interest, by reason
    sharers: pl.Series | None = None  # how many items each row's cell listed

    @property
    def is_export(self) -> bool:
        """Whether `tigon events export` wrote it. Not every release wrote the last columns."""
        return self.table.columns[:8] == EXPORT_COLUMNS[:8]

    def field_cells(
        self, keep: Mask, options: InputOptions, *, any_name: bool = False
    ) -> pl.DataFrame | None:
        def rows() -> pl.DataFrame:
            user = ~self.users.where(self.users.ids.is_null())
            item = self.items.column().set(pl.Series(~(keep | self.records)), None)
            return pl.DataFrame({"item": item, "user": user})

        return field_cells(self.table, self.columns, self.records, rows, options, any_name)
