"""A catalogue's own item vectors."""

import numpy as np
import polars as pl

from tigon_models.arrays import Floats
from tigon_models.errors import InputError
from tigon_offline.data.reading.opening.table import Table

_BATCH_ROWS = 50_000


def as_vectors(table: Table, column: str) -> pl.Expr:
    """Read a list column, or cells such as `[0.1, 0.2]`. What is no number becomes null."""
    dtype, cells = table.frame.collect_schema()[column], pl.col(column)
    if dtype == pl.String:
        cells = cells.str.extract_all(r"[^\s,;\[\]{}()]+")
    elif not isinstance(dtype, pl.List | pl.Array) and dtype != pl.Null:
        raise InputError(
            f"{table.name}: column {column!r} holds {dtype} values, not lists of numbers; "
            "leave it out with --ignore-column"
        )
    vectors = cells.cast(pl.List(pl.Float32), strict=False)
    return pl.when(vectors.list.len() > 0).then(vectors)


def fill(
    matrix: Floats, items: pl.Series, vectors: pl.Series, rows: pl.Series, table: Table
) -> None:
    """Check one file's vectors, and write each into its item's row of `matrix`."""
    width = matrix.shape[1]
    for start in range(0, len(vectors), _BATCH_ROWS):
        batch = pl.DataFrame(
            {
                "item": items.slice(start, _BATCH_ROWS),
                "vector": vectors.slice(start, _BATCH_ROWS),
                "row": rows.slice(start, _BATCH_ROWS),
            }
        ).drop_nulls("vector")
        if len(odd := batch.filter(pl.col("vector").list.len() != width)):
            raise InputError(
                f"{table.place(odd['row'][0])}: the embedding has {len(odd['vector'][0])} "
                f"numbers, but most have {width}"
            )
        values = batch["vector"].list.to_array(width).to_numpy().reshape(-1, width)
        if len(broken := np.flatnonzero(~np.isfinite(values).all(axis=1))):
            raise InputError(
                f"{table.place(batch['row'][int(broken[0])])}: the embedding has a value that is "
                "not a finite number; correct it, or leave the cell empty"
            )
        matrix[batch["item"].to_numpy()] = values
