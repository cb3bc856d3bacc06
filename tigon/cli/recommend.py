"""`tigon recommend`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from tigon.cli.input_options import with_input_options
from tigon.cli.serve import ModelDir, StoreUrl
from tigon_models.errors import InputError


@with_input_options
def recommend(
    model_dir: ModelDir,
    events: Annotated[list[str], typer.Argument(help="The log: files, folders or globs.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv or .parquet file.")],
    k: Annotated[int, typer.Option("--k", "-k", help="Items for each user.")] = 10,
    now: Annotated[
        str | None,
        typer.Option(show_default="the clock", help="When the lists are shown, or `unknown`."),
    ] = None,
    mode: Annotated[str | None, typer.Option(help="hybrid, liger, generative or dense.")] = None,
    predict: Annotated[
        str | None,
        typer.Option(metavar="TYPE", show_default="any", help="Rank for this type of event."),
    ] = None,
    exclude_seen: Annotated[
        bool | None, typer.Option("--exclude-seen/--keep-seen", show_default="the model's")
    ] = None,
    conditions: Annotated[
        str | None, typer.Option("--filter", metavar="JSON", help="As in POST /recommend.")
    ] = None,
    store: StoreUrl = None,
    *,
    input_settings: dict[str, object],
) -> None:
    """Write the top k items for every user of a log."""
    from tigon.recommender import Recommender
    from tigon_offline.batch import recommend_to_all
    from tigon_offline.config.input import InputOptions
    from tigon_offline.data.reading.load import read_dataset
    from tigon_offline.data.table_files import write_table
    from tigon_offline.runtime.progress import Reporter

    if out.suffix.lower() not in (".csv", ".parquet") or not out.parent.is_dir():
        raise InputError(f"--out {out}: must be a .csv or .parquet file in a folder that exists")
    try:
        rules = json.loads(conditions or "null")
    except ValueError as error:
        raise InputError(f"--filter: not valid JSON ({error})") from None
    recommender = Recommender.load(model_dir, store=store)
    template = recommender.query(
        [], k=k, now=now, mode=mode, predict=predict, exclude_seen=exclude_seen, filter=rules
    )
    reporter = Reporter()
    dataset, report = read_dataset(events, None, InputOptions.from_settings(input_settings))
    reporter.say(report.summary())
    with reporter.stage("Recommending") as advance:
        result = recommend_to_all(recommender.ranker, dataset, template, advance)
    write_table(result.lists, out, id_columns=("user_id", "item_id"))
    typer.echo(
        f"Wrote {len(result.lists):,} rows for {len(dataset.log.user_ids):,} users to {out}. "
        f"{result.fallbacks:,} had no known item, and got popular ones."
    )
