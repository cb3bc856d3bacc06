"""`tigon events`: logs into the store, and out of it."""

from pathlib import Path
from typing import Annotated

import typer

from tigon.cli.input_options import with_input_options
from tigon.cli.serve import ModelDir, StoreUrl
from tigon.cli.stores import event_store, store_settings
from tigon_models.errors import InputError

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
    """Add any log that `tigon train` reads. Events that the store has are not added again."""
    from tigon import event_tables
    from tigon_models.bundle.directory import ModelDirectory
    from tigon_offline.config.recipes import build_config
    from tigon_offline.data.reading.event_table import event_table
    from tigon_offline.data.reading.events import read_events
    from tigon_offline.data.reading.findings import Findings, count_of
    from tigon_offline.data.reading.grouping.baskets import choose_ties
    from tigon_service.events.impressions import append_events
    from tigon_service.events.recorder import Recorder
    from tigon_service.results.credits import attribute

    options = build_config({f"input.{key}": value for key, value in input_settings.items()}).input
    findings, recorded, uncredited, dropped, uncounted = Findings(), 0, 0, 0, 0
    settings = store_settings(model_dir, store, create=True)
    kinds = ModelDirectory(model_dir).event_kinds(settings.event_kinds)
    with event_store(model_dir, store, create=True) as target:
        target.check_writable()  # a store that is down shows before a long read
        read = read_events(files, options, findings, verbatim=True, guests=True, model_kinds=kinds)
        ties = choose_ties(read.microseconds // 10**6, options, findings)
        events = event_tables.with_merges_and_erasures(event_table(read), target, findings)
        for remark in [*(f"Skipped {each}" for each in findings.skipped), *findings.warnings]:
            typer.echo(remark, err=True)
        recorder = Recorder(target.shown, settings.shown_patience)
        for batch in event_tables.event_batches(event_tables.without_stored(events, target)):
            found = attribute(batch, target, recorder, settings, kinds)
            new = append_events(target, found.events, ties, found.for_store(), kinds)
            recorded += sum(new)
            dropped, uncounted = dropped + new.dropped, uncounted + new.uncounted
            uncredited += sum(map(len, found.refused.values()))
    if uncounted:
        typer.echo(
            f"Stored {count_of(uncounted, 'event')} past the hourly limit on repeats, which "
            "histories have and trends leave out",
            err=True,
        )
    if uncredited:
        typer.echo(
            f"Credited {count_of(uncredited, 'event')} to no list: the recommendation_id is "
            "malformed, too old, or from another service",
            err=True,
        )
    typer.echo(
        f"Imported {count_of(recorded, 'event')} into {target.name}; "
        f"{count_of(len(events) - recorded, 'duplicate')}"
    )
    if dropped:
        typer.echo(
            f"Dropped the oldest {count_of(dropped, 'event')} of users who have over "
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
    from tigon.event_tables import stored_events
    from tigon.exports import replacing
    from tigon_offline.data.reading.findings import count_of
    from tigon_offline.data.table_files import write_table

    if out.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"--out {out}: the name must end in .csv or .parquet")
    with event_store(model_dir, store) as source:
        table = stored_events(source)
    with replacing(out) as draft:
        write_table(table, draft, id_columns=["user_id", "item_id", "order_id", "event_id"])
    typer.echo(f"Wrote {count_of(len(table), 'event')} to {out}")
