"""`tigon items`: the store's items, for backups and for the next training run."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tigon.cli.input_options import with_input_options
from tigon.cli.serve import ModelDir, StoreUrl
from tigon.cli.stores import event_store, placement_store, store_settings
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
        bool, typer.Option("--no-events", help="Write only the items to FILE.jsonl.")
    ] = False,
) -> None:
    """Back up the store, or write its items. `tigon train` takes the file as a last --items."""
    from tigon.exports import replacing
    from tigon_service.backups.file import write_backup
    from tigon_service.backups.sections import Source, read_blocks

    if out.suffix.lower() not in (".jsonl", ".csv", ".parquet"):
        raise InputError(f"--out {out}: the name must end in .jsonl, .csv or .parquet")
    with _replica(model_dir, store) as replica:
        records = [record for record in replica.read(sorted(replica.records)).values() if record]
    live = [record for record in records if not record.deleted]
    deletions = len(records) - len(live)
    with replacing(out) as draft:
        if out.suffix.lower() == ".jsonl":
            with (
                event_store(model_dir, store) as source,
                placement_store(model_dir, store) as rules,
            ):
                whole = Source(source, replica.position.epoch, rules)
                blocks = () if no_events else read_blocks(whole)
                totals = write_backup(draft, records, blocks)
            if not (totals.total() or no_events) and _is_larger(out, draft):
                raise InputError(
                    f"the store at {source.name} is empty, so the backup {out} was kept; "
                    "restore it, or write to another file"
                )
            events = totals["events"]
            note = f" and {deletions:,} deletions" + (
                f", with {events:,} events," if events else ""
            )
        else:
            live = _write_table(live, _ranker(model_dir), draft)
            note = " (only .jsonl keeps deletions and hidden flags)"
    typer.echo(f"Wrote {len(live):,} items{note} to {out}")


def _is_larger(path: Path, other: Path) -> bool:
    return path.is_file() and path.stat().st_size > other.stat().st_size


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
    file: Annotated[str, typer.Argument(help="A backup, or any catalogue file: a path, or s3://…")],
    store: StoreUrl = None,
    *,
    input_settings: dict[str, object],
) -> None:
    """Restore a backup, or register a file's items, read as the model's catalogue was."""
    from tigon_models.buckets.files import download, remote_files
    from tigon_models.buckets.urls import is_url
    from tigon_service.backups.file import is_backup
    from tigon_service.backups.sections import Target, open_backup, restore_sections
    from tigon_service.items.backups import restore
    from tigon_service.items.editing import Editor, summarise_warnings
    from tigon_service.settings import read_settings

    ranker = _ranker(model_dir)
    # Read first, so that a bad file leaves no empty store behind.
    downloads = download(remote_files(file)) if is_url(file) else None
    path, *others = downloads.paths.values() if downloads else [Path(file)]
    if others or path.is_dir() or not path.exists():
        raise InputError(f"{file}: give one file that exists")
    backup = open_backup(path) if is_backup(path) else None
    edits = [] if backup else _read_catalogue(file, ranker, input_settings)
    with _replica(model_dir, store, create=True) as replica:
        if backup:
            records = backup.items
        else:
            limit = read_settings(model_dir=model_dir).max_item_bytes
            stored = replica.read([edit.item_id for edit in edits])
            records = list(Editor(ranker, max_item_bytes=limit).register(edits, stored).values())
        restored = restore(records, replica, ranker)
    ranker.catalogue.apply(ranker.catalogue.prepare(restored))
    for warning in summarise_warnings(ranker, [record.item_id for record in restored]):
        typer.echo(warning, err=True)
    events = 0
    if backup:
        with event_store(model_dir, store) as opened, placement_store(model_dir, store) as rules:
            target = Target(opened, replica.position.epoch, rules, ranker.bundle.manifest.events)
            events = restore_sections(backup, target)["events"]
        if not backup.has_total:
            typer.echo(
                f"{file} is of an earlier format, which has no total of its items.", err=True
            )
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
            help="When the catalogue was exported: it wins over older edits, even if they differ.",
        ),
    ] = None,
    deletions: Annotated[
        bool, typer.Option("--deletions", help="Also forget deleted items that the model lacks.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
) -> None:
    """Drop stored attributes that the model's catalogue has caught up with."""
    from tigon_models.bundle.experiment import model_experiment
    from tigon_models.timestamps import parse_timestamp
    from tigon_service.items.pruning import prune

    running = model_experiment(model_dir)
    versions = [running.control, running.variant] if running else [None]
    catalogues = [_ranker(model_dir, version).catalogue for version in versions]
    try:
        cut = None if before is None else parse_timestamp(before)
    except ValueError as error:
        raise InputError(f"--before {error}") from None
    with _replica(model_dir, store) as replica:
        total = len(replica.records)
        pruned = prune(replica, catalogues, before=cut, deletions=deletions, dry_run=dry_run)
    typer.echo(
        f"Of {total:,} records, {pruned.dropped:,} dropped and {pruned.reduced:,} reduced"
        + (" (dry run: nothing changed)" if dry_run else "")
    )


def _ranker(model_dir: str, version: str | None = None) -> "Ranker":
    from tigon_models.bundle.directory import ModelDirectory
    from tigon_models.ranker import Ranker

    return Ranker(ModelDirectory(model_dir).open(version), device="cpu")


@contextmanager
def _replica(model_dir: str, url: str | None, *, create: bool = False) -> Iterator["Replica"]:
    from tigon_service.items.replica import Replica
    from tigon_service.items.stores.urls import open_store

    with closing(open_store(store_settings(model_dir, url, create=create))) as store:
        yield Replica(store)


def _read_catalogue(file: str, ranker: "Ranker", given: dict[str, object]) -> list["ItemEdit"]:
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
