"""`tigon recommend`."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tigon.cli.input_options import with_input_options
from tigon.cli.serve import ModelDir, StoreUrl
from tigon_models.errors import InputError

if TYPE_CHECKING:
    from tigon.recommender import Recommender
    from tigon_models.query import Query

_USERS_AT_ONCE = 64


@with_input_options
def recommend(
    model_dir: ModelDir,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv or .parquet file.")],
    events: Annotated[
        list[str] | None,
        typer.Argument(show_default="the store's users", help="The log: files, folders or globs."),
    ] = None,
    users: Annotated[
        list[str] | None,
        typer.Option(
            "--user", "--user-id", metavar="ID", help="Only this stored user. Repeatable."
        ),
    ] = None,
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
    """Write the top k items for every user of a log, or of the store."""
    from tigon.recommender import Recommender
    from tigon_offline.batch import recommend_to_all, user_queries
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
    if events and users:
        raise InputError("--user: names a stored user; leave out the log")
    recommender = Recommender.load(model_dir, store=store, follow=False)
    template = recommender.query(
        [], k=k, now=now, mode=mode, predict=predict, exclude_seen=exclude_seen, filter=rules
    )
    reporter = Reporter()
    if events:
        dataset, report = read_dataset(events, None, InputOptions.from_settings(input_settings))
        reporter.say(report.summary())
        user_ids = dataset.log.user_ids.to_list()
        queries = user_queries(recommender.ranker, dataset, template)
    else:
        user_ids = _stored_users(recommender, users)
        queries = (replace(template) for _ in user_ids)
    if recommender.has_store:
        queries = _with_stored_events(recommender, user_ids, queries)
    with recommender, reporter.stage("Recommending") as advance:
        result = recommend_to_all(recommender.ranker, user_ids, queries, advance)
    write_table(result.lists, out, id_columns=("user_id", "item_id"))
    typer.echo(
        f"Wrote {len(result.lists):,} rows for {len(user_ids):,} users to {out}. "
        f"{result.fallbacks:,} had no known item, and got popular ones."
    )


def _stored_users(recommender: "Recommender", named: list[str] | None) -> list[str]:
    if not recommender.has_store:
        raise InputError("EVENTS: there is no store beside the model; give a log, or --store")
    stored = (event.user_id for block in recommender.feed.store.scan() for event in block)
    if not (user_ids := [id_ for id_ in dict.fromkeys(named or stored) if id_]):
        raise InputError("EVENTS: the store has no users; give a log, or another --store")
    return user_ids


def _with_stored_events(
    recommender: "Recommender", user_ids: list[str], queries: Iterator["Query"]
) -> Iterator["Query"]:
    """A file of lists has no place for a warning, so a store that fails ends the command."""
    from tigon_service.events.joining import join_history

    for start in range(0, len(user_ids), _USERS_AT_ONCE):
        for stored in recommender.feed.histories(user_ids[start : start + _USERS_AT_ONCE]):
            join_history(query := next(queries), stored)
            yield query
