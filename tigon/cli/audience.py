"""`tigon audience`."""

from pathlib import Path
from typing import Annotated

import typer

from tigon.cli.serve import ModelDir, StoreUrl
from tigon.cli.stores import store_settings
from tigon_models.errors import InputError


def audience(
    model_dir: ModelDir,
    item_id: Annotated[str, typer.Argument(metavar="ITEM", help="The item's ID.")],
    k: Annotated[int, typer.Option("--k", "-k", help="How many users.")] = 100,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            show_default="print CSV",
            help="A .csv or .parquet file, or .xlsx for a spreadsheet.",
        ),
    ] = None,
    now: Annotated[
        str | None, typer.Option(show_default="the clock", help="When the mailing goes out.")
    ] = None,
    store: StoreUrl = None,
) -> None:
    """List the stored users most likely to want an item, who haven't bought or disliked it."""
    import polars as pl

    from tigon.exports import replacing
    from tigon.recommender import Recommender
    from tigon_offline.data.table_files import is_safe_text, write_table

    if out and (out.suffix.lower() not in (".csv", ".parquet", ".xlsx") or not out.parent.is_dir()):
        raise InputError(
            f"--out {out}: must be a .csv, .parquet or .xlsx file in a folder that exists"
        )
    store_settings(model_dir, store)  # an absent store must not pass for one without users
    with Recommender.load(model_dir, store=store, follow=False) as recommender:
        prospects = recommender.audience(item_id, k, now=now)
    rows = [(user_id, rank, score) for rank, (user_id, score) in enumerate(prospects, start=1)]
    schema = {"user_id": pl.String, "rank": pl.Int32, "score": pl.Float32}
    table = pl.DataFrame(rows, schema, orient="row")
    is_csv = out is None or out.suffix.lower() == ".csv"
    if is_csv and (risky := next((id_ for id_, _ in prospects if not is_safe_text(id_)), None)):
        raise InputError(
            f"user_id {risky!r} would run as a formula in a spreadsheet, and escaping it would "
            "change the ID; write .xlsx or .parquet with --out"
        )
    if out is None:
        typer.echo(table.write_csv().encode(), nl=False)
    else:
        with replacing(out) as draft:
            write_table(table, draft, id_columns=["user_id"])
        typer.echo(f"Wrote {len(table):,} users to {out}.")
    if len(table) < k:
        typer.echo(f"warning: only {len(table):,} stored users could want this item", err=True)
