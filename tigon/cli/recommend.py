"""`tigon recommend`."""

import json
import time
from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import chain, groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tigon.cli.input_options import with_input_options
from tigon.cli.serve import ModelDir, StoreUrl
from tigon_models.errors import InputError

if TYPE_CHECKING:
    from tigon.recommender import Recommender
    from tigon_models.query import Query, Recommendation
    from tigon_offline.batch import Shard

_USERS_AT_ONCE = 64


def _json_option(flag: str) -> Any:
    return typer.Option(flag, metavar="JSON", help="As in POST /recommend.")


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
    k: Annotated[
        int | None,
        typer.Option(
            "--k", "-k", show_default="the placement's, or 10", help="Items for each user."
        ),
    ] = None,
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
    only_seen: Annotated[bool, typer.Option("--only-seen", help="Buy again.")] = False,
    max_seen: Annotated[
        int | None, typer.Option(metavar="N", help="At most so many of a user's own items.")
    ] = None,
    exclude_bought_days: Annotated[
        float | None,
        typer.Option(metavar="DAYS", help="Leave out what a user bought in the last so many days."),
    ] = None,
    offset: Annotated[int, typer.Option(help="Skip so many places of each list.")] = 0,
    conditions: Annotated[str | None, _json_option("--filter")] = None,
    boost: Annotated[str | None, _json_option("--boost")] = None,
    pin: Annotated[str | None, _json_option("--pin")] = None,
    max_per: Annotated[str | None, _json_option("--max-per")] = None,
    candidates: Annotated[str | None, _json_option("--candidates")] = None,
    candidates_ranked: Annotated[
        bool, typer.Option("--candidates-ranked", help="The candidates come best first.")
    ] = False,
    context: Annotated[str | None, _json_option("--context")] = None,
    shown: Annotated[
        bool, typer.Option("--shown", help="Remember the lists as shown to their users.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the columns reason and reason_item_id.")
    ] = False,
    placement: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Follow its stored rules, count the lists there, and add their recommendation_id.",
        ),
    ] = None,
    together: Annotated[
        bool,
        typer.Option("--together", help="List what is bought with each item, instead of by user."),
    ] = False,
    shard: Annotated[
        str,
        typer.Option(
            metavar="I/N",
            show_default=False,
            help="Only part I of N, from 0. Give every part the same --now.",
        ),
    ] = "0/1",
    store: StoreUrl = None,
    *,
    input_settings: dict[str, object],
) -> None:
    """Write the top k items for every user of a log, or of the store."""
    from tigon.existing_store import require_store
    from tigon.exports import refuse_overwriting, replacing
    from tigon.log_files import read_log
    from tigon.recommender import Recommender
    from tigon_offline.batch import Shard, list_table, user_queries
    from tigon_offline.config.input import InputOptions
    from tigon_offline.data.table_files import write_table
    from tigon_offline.evaluation.serving import answers
    from tigon_offline.runtime.progress import Reporter
    from tigon_service.settings import read_settings

    if out.suffix.lower() not in (".csv", ".parquet") or not out.parent.is_dir():
        raise InputError(f"--out {out}: must be a .csv or .parquet file in a folder that exists")
    part = Shard.parse(shard)
    rules = _parsed(filter=conditions, boost=boost, pin=pin, max_per=max_per)
    rules |= _parsed(candidates=candidates, context=context)
    personal = {"mode": mode, "predict": predict, "exclude_seen": exclude_seen}
    limits = {"max_seen": max_seen, "exclude_bought_days": exclude_bought_days}
    if events and users:
        raise InputError("--user: names a stored user; leave out the log")
    if together and (events or only_seen or mode or predict or len(users or ()) > 1):
        raise InputError(
            "--together: takes no log, --mode, --predict or --only-seen, and one --user at most"
        )
    if together and shown:
        raise InputError("--shown: needs a list for each user; leave out --together")
    shape = {"k": k, "offset": offset or None, "placement": placement, "now": now}
    flags = {"explain": explain, "only_seen": only_seen, "candidates_ranked": candidates_ranked}
    given = dict.fromkeys(filter(flags.get, flags), True)  # one that is off leaves a stored rule on
    refuse_overwriting("--out", out, events)
    reporter, settings = Reporter(), read_settings(model_dir=model_dir, store=store)
    if settings.store:
        require_store(settings)
    with Recommender.load(model_dir, store=store, follow=False) as recommender:
        template = recommender.query(
            [], about_items=together, **given, **shape, **rules, **personal, **limits
        )
        ranker, key = recommender.ranker, "for_item_id" if together else "user_id"
        if together:
            keys = list(filter(part.has, ranker.catalogue.listed_ids()))
            if users:
                (template,) = _with_stored_events(
                    recommender, _stored_users(recommender, users, Shard()), iter([template])
                )
            lists = (ranker.together([item_id], template) for item_id in keys)
        else:
            if events:
                options = InputOptions.from_settings(input_settings)
                kinds = ranker.bundle.manifest.events.kinds
                dataset, report = read_log(
                    events, None, options, settings, kinds, keep_future=now is not None
                )
                reporter.say(report.summary())
                chosen = [n for n, id_ in enumerate(dataset.log.user_ids) if part.has(id_)]
                keys = dataset.log.user_ids.gather(chosen).to_list()
                queries = user_queries(ranker, dataset, chosen, template)
            else:
                keys = _stored_users(recommender, users, part)
                queries = (replace(template) for _ in keys)
            if recommender.has_store:
                queries = _with_stored_events(recommender, keys, queries)
            lists = (answer for answer in answers(ranker, queries))
        if placement or shown:
            recommender.feed.check()  # where they are counted
            lists = (recommender.served(answer, template) for answer in lists)
        if shown:
            lists = _remembered(recommender, keys, lists, template)
        with reporter.stage("Recommending") as advance:
            result = list_table(key, keys, lists, template, advance)
    id_columns = [name for name in result.lists.schema if name.endswith("_id")]
    with replacing(out) as draft:
        write_table(result.lists, draft, id_columns=id_columns)
    for warning in result.warnings:
        typer.echo(f"warning: {warning}", err=True)
    written = f"Wrote {len(result.lists):,} rows for {len(keys):,}"
    if together:
        typer.echo(f"{written} items to {out}.")
    else:
        unknown = f"{result.fallbacks:,} had no known item, and got popular ones."
        typer.echo(f"{written} users to {out}. {unknown}")


def _parsed(**texts: str | None) -> dict[str, Any]:
    fields = {}
    for name, text in texts.items():
        try:
            fields[name] = json.loads(text or "null")
        except ValueError as error:
            raise InputError(f"--{name.replace('_', '-')}: not valid JSON ({error})") from None
    return {name: value for name, value in fields.items() if value is not None}


def _stored_users(recommender: "Recommender", named: list[str] | None, part: "Shard") -> list[str]:
    if not recommender.has_store:
        raise InputError("EVENTS: there is no store beside the model; give a log, or --store")
    stored = (event.user_id for block in recommender.feed.store.scan() for event in block)
    user_ids = filter(None, named or stored)
    if (first := next(user_ids, None)) is None:
        raise InputError("EVENTS: the store has no users; give a log, or another --store")
    return list(
        dict.fromkeys(filter(part.has, (id_ for id_, _ in groupby(chain([first], user_ids)))))
    )


def _with_stored_events(
    recommender: "Recommender", user_ids: list[str], queries: Iterator["Query"]
) -> Iterator["Query"]:
    """A file of lists has no place for a warning, so a store that fails ends the command."""
    from tigon_service.errors import StoreError
    from tigon_service.events.joining import join_history
    from tigon_service.events.showing import Ask

    for start in range(0, len(user_ids), _USERS_AT_ONCE):
        part = user_ids[start : start + _USERS_AT_ONCE]
        for stored in recommender.feed.histories(part, [Ask()] * len(part)):
            if stored is None:
                raise StoreError("a node of the store is down, so some histories can't be read")
            join_history(query := next(queries), stored)
            query.shown_lists = stored.lists.newest if stored.lists else b""
            yield query


def _remembered(
    recommender: "Recommender",
    user_ids: list[str],
    lists: Iterator["Recommendation"],
    query: "Query",
) -> Generator["Recommendation", None, None]:
    from tigon_models.guests import is_guest
    from tigon_service.events.stores.shown import Write, add_durably
    from tigon_service.serving.pages import rules_checksum, showing_of
    from tigon_service.serving.questions import Question

    rules, owned = rules_checksum(Question(query)), zip(user_ids, lists, strict=True)
    while part := list(islice(owned, _USERS_AT_ONCE)):
        stamp = time.time_ns() // 1000
        writes = [
            Write(user_id, showing_of(query, answer, rules, stamp, stamp))
            for user_id, answer in part
            if answer.items and not is_guest(user_id)
        ]
        add_durably(recommender.feed.store.shown, writes)
        yield from (answer for _, answer in part)
