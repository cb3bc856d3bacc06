"""`tigon items`: the store's items, for backups and for the next training run."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tigon.cli.input_options import with_input_options
from tigon.cli.serve import ModelDir, StoreUrl
from tigon.cli.stores import event_store, store_settings
from tigon_models.errors import InputError

if TYPE_CHECKING:
    from tigon_models.catalogue.items import ItemRecord
    from tigon_models.ranker import Ranker
    from tigon_service.items.editing import ItemEdit
    from tigon_service.items.replica import Replica

app = typer.Typer(help="Export, import and prune the store's items.", no_args_is_help=True)


@app.command("export")
def export_items(
    model_dir: ModelDir,
    out: Annotated[
        Path, typer.Option(help="FILE.jsonl is a full backup; .csv and .parquet omit deletions.")
    ],
    store: StoreUrl = None,
    no_events: Annotated[
        bool, typer.Option("--no-events", help="Leave users' events out of FILE.jsonl.")
    ] = False,
) -> None:
    """Write the registered and edited items. Pass the file to `tigon train` as a last --items."""
    from tigon.exports import replacing
    from tigon_service.events.backups import append_events
    from tigon_service.items.backups import write_backup

    if out.suffix.lower() not in (".jsonl", ".csv", ".parquet"):
        raise InputError(f"--out {out}: the name must end in .jsonl, .csv or .parquet")
    with _replica(model_dir, store) as replica:
        records = [record for record in replica.read(sorted(replica.records)).values() if record]
    live = [record for record in records if not record.deleted]
    deletions = len(records) - len(live)
    with replacing(out) as draft:
        if out.suffix.lower() == ".jsonl":
            write_backup(records, draft)
            note = f" and {deletions:,} deletions"
            if not no_events:
                with event_store(model_dir, store) as source:
                    events = append_events(source, draft)
                note += f", with {events:,} events," if events else ""
        else:
            live = _write_table(live, _ranker(model_dir), draft)
            note = " (only .jsonl keeps deletions and hidden flags)"
    typer.echo(f"Wrote {len(live):,} items{note} to {out}")


def _write_table(records: list["ItemRecord"], ranker: "Ranker", path: Path) -> list["ItemRecord"]:
    """Write the items that exist, each with all its attributes, and return them."""
    from tigon_offline.data.exported_items import export_table
    from tigon_offline.data.table_files import write_table
    from tigon_service.items.editing import has_given_vector

    whole = []
    for record in records:
        bundled = ranker.catalogue.bundled(record.item_id)
        if record.registered_at is not None or bundled is not None:
            attributes = record.merged(bundled) | record.attributes  # with the removals
            vector = record.embedding if has_given_vector(record) else None
            whole.append(replace(record, attributes=attributes, embedding=vector))
    table = export_table(whole, as_text=path.suffix.lower() == ".csv")
    write_table(table, path, id_columns=["item_id"])
    return whole


@app.command("import")
@with_input_options
def import_items(
    model_dir: ModelDir,
    file: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="A backup, or any catalogue file.")
    ],
    store: StoreUrl = None,
    *,
    input_settings: dict[str, object],
) -> None:
    """Restore a backup, or register a file's items, read as the model's catalogue was."""
    from tigon_service.events.backups import check_events, restore_events
    from tigon_service.items.backups import is_backup, read_backup, restore
    from tigon_service.items.editing import Editor, summarise_warnings
    from tigon_service.settings import read_settings

    ranker = _ranker(model_dir)
    with _replica(model_dir, store, create=True) as replica:
        if is_backup(file):
            records = read_backup(file)
            check_events(file)
        else:
            limit = read_settings(model_dir=model_dir).max_item_bytes
            edits = _read_catalogue(file, ranker, input_settings)
            stored = replica.read([edit.item_id for edit in edits])
            records = list(Editor(ranker, max_item_bytes=limit).register(edits, stored).values())
        restored = restore(records, replica, ranker)
    ranker.catalogue.apply(ranker.catalogue.prepare(restored))
    for warning in summarise_warnings(ranker, [record.item_id for record in restored]):
        typer.echo(warning, err=True)
    events = 0
    if is_backup(file):
        with event_store(model_dir, store) as target:
            events = restore_events(file, target, ranker.bundle.manifest.events.ties)
    note = f" and {events:,} new events" if events else ""
    typer.echo(f"Imported {len(records):,} items{note} into {replica.store.name}")


@app.command("prune")
def prune_items(
    model_dir: ModelDir,
    store: StoreUrl = None,
    before: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="When the catalogue was exported. By default, when the current model was made.",
        ),
    ] = None,
    deletions: Annotated[
        bool, typer.Option("--deletions", help="Also forget deleted items that the model lacks.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
) -> None:
    """Drop stored attributes that the current model's catalogue has replaced."""
    from tigon_models.timestamps import parse_timestamp
    from tigon_service.items.pruning import prune

    ranker = _ranker(model_dir)
    try:
        cut = parse_timestamp(before or ranker.bundle.manifest.created_at)
    except ValueError as error:
        raise InputError(f"--before {error}") from None
    with _replica(model_dir, store) as replica:
        total = len(replica.records)
        pruned = prune(replica, ranker.catalogue, before=cut, deletions=deletions, dry_run=dry_run)
    typer.echo(
        f"Of {total:,} records, {pruned.dropped:,} dropped and {pruned.reduced:,} reduced"
        + (" (dry run: nothing changed)" if dry_run else "")
    )


def _ranker(model_dir: Path) -> "Ranker":
    from tigon_models.bundle.directory import ModelDirectory
    from tigon_models.ranker import Ranker

    return Ranker(ModelDirectory(model_dir).open(), device="cpu")


@contextmanager
def _replica(model_dir: Path, url: str | None, *, create: bool = False) -> Iterator["Replica"]:
    from tigon_service.items.replica import Replica
    from tigon_service.items.stores.urls import open_store

    with closing(open_store(store_settings(model_dir, url, create=create))) as store:
        yield Replica(store)


def _read_catalogue(file: Path, ranker: "Ranker", given: dict[str, object]) -> list["ItemEdit"]:
    from tigon_offline.data.reading.findings import Findings
    from tigon_offline.data.reading.items import read_further_items
    from tigon_service.items.editing import ItemEdit

    findings = Findings()
    items = read_further_items(file, ranker.catalogue.reading, given, findings)
    vectors = items.embeddings(len(items.ids), findings)
    for finding in (*findings.decisions, *findings.warnings, *findings.skipped):
        typer.echo(finding, err=True)
    rows = items.catalogue.iter_attributes()
    edits = []
    for row, (item_id, fields) in enumerate(zip(items.ids, rows, strict=True)):
        if vectors is not None and vectors[row].any():
            fields["embedding"] = vectors[row].tolist()
        edits.append(ItemEdit.from_fields(fields | {"item_id": item_id}, f"item {item_id!r}: "))
    return edits
