"""`tigon events`: logs into the store, and out of it."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tigon.cli.input_options import with_input_options
from tigon.cli.serve import ModelDir, StoreUrl
from tigon.cli.stores import event_store, store_settings
from tigon_models.errors import InputError

if TYPE_CHECKING:
    from tigon_offline.runtime.progress import Advance
    from tigon_service.events.event import Event
    from tigon_service.events.stores.base import EventStore

app = typer.Typer(help="Import and export the store's events.", no_args_is_help=True)


@app.command("import")
@with_input_options
def import_events(
    model_dir: ModelDir,
    files: Annotated[list[str], typer.Argument(help="The log: files, folders or globs.")],
    store: StoreUrl = None,
    *,
    input_settings: dict[str, object],
) -> None:
    """Add any log that `tigon train` reads. Events that the store has are not added again.

    If it is interrupted, run it again, and it goes on from there.
    """
    from tigon.event_import import EventImport
    from tigon_models.bundle.directory import ModelDirectory
    from tigon_offline.config.recipes import build_config
    from tigon_offline.data.reading.event_table import event_rows
    from tigon_offline.data.reading.events import read_events
    from tigon_offline.data.reading.findings import Findings, count_of
    from tigon_offline.data.reading.grouping.baskets import choose_ties
    from tigon_offline.runtime.progress import Reporter

    options = build_config({f"input.{key}": value for key, value in input_settings.items()}).input
    findings, reporter = Findings(), Reporter()
    settings = store_settings(model_dir, store, create=True)
    kinds = ModelDirectory(model_dir).event_kinds(settings.event_kinds)
    with event_store(model_dir, store, create=True) as target:
        target.check_writable()  # a store that is down shows before a long read
        with reporter.stage("Reading", transient=True) as advance:
            read = read_events(
                files,
                options,
                findings,
                verbatim=True,
                guests=True,
                model_kinds=kinds,
                advance=advance,
            )
            ties = choose_ties(read.rows, options, findings)
            job = EventImport(event_rows(read), target, settings, findings)
        for remark in [*(f"Skipped {each}" for each in findings.skipped), *findings.warnings]:
            typer.echo(remark, err=True)
        if job.done_before:
            earlier = count_of(job.done_before, "event")
            typer.echo(f"Going on after the {earlier} that an interrupted import stored", err=True)
        with reporter.stage("Importing", transient=True) as advance:
            imported = job.run(ties, kinds, advance)
    if imported.uncounted:
        typer.echo(
            f"Stored {count_of(imported.uncounted, 'event')} past the hourly limit on repeats, "
            "which histories have and trends leave out",
            err=True,
        )
    if imported.uncredited:
        typer.echo(
            f"Credited {count_of(imported.uncredited, 'event')} to no list: the recommendation_id "
            "is malformed, too old, or from another service",
            err=True,
        )
    typer.echo(
        f"Imported {count_of(imported.recorded, 'event')} into {target.name}; "
        f"{count_of(imported.duplicates, 'duplicate')}"
    )
    if imported.dropped:
        typer.echo(
            f"Dropped the oldest {count_of(imported.dropped, 'event')} of users who have over "
            f"{settings.max_user_events:,}. To keep them, raise TIGON_MAX_USER_EVENTS here and for "
            "the service, and import again"
        )


@app.command("export")
def export_events(
    model_dir: ModelDir,
    out: Annotated[Path, typer.Option(help="FILE.csv or FILE.parquet.")],
    store: StoreUrl = None,
) -> None:
    """Write the store's events, oldest first, as a log that `tigon train` reads."""
    from tigon.event_tables import stored_rows
    from tigon.exports import replacing
    from tigon_offline.data.reading.findings import count_of
    from tigon_offline.data.table_files import write_table
    from tigon_offline.runtime.progress import Reporter

    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--out {out}: the name must end in .csv or .parquet")
    with (
        event_store(model_dir, store) as source,
        Reporter().stage("Exporting", transient=True) as advance,
    ):
        table = stored_rows(_scan(source, advance))
    with replacing(out) as draft:
        write_table(table, draft, id_columns=["user_id", "item_id", "order_id", "event_id"])
    typer.echo(f"Wrote {count_of(len(table), 'event')} to {out}")


def _scan(store: "EventStore", advance: "Advance") -> Iterator[list["Event"]]:
    histories, done = max(store.count_histories(), 1), 0
    for block in store.scan():
        done += len({event.user_id or event.order_id for event in block})
        advance(min(done / histories, 1))
        yield block
