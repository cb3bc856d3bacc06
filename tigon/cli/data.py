"""`tigon data`: public benchmarks."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Public benchmarks, from their publishers.", no_args_is_help=True)


@app.command("list")
def list_names() -> None:
    """Show the data sets that can be fetched, and where each comes from."""
    from tigon_offline.data.public.fetch import BENCHMARKS

    width = max(map(len, BENCHMARKS))
    for name, benchmark in BENCHMARKS.items():
        typer.echo(f"{name:{width}}  {benchmark.base_url}/{benchmark.files[0]}")


@app.command()
def fetch(
    name: Annotated[str, typer.Argument(help="A name from `tigon data list`, such as beauty.")],
    out: Annotated[
        Path | None, typer.Option(help="The folder to write to.", show_default="data/NAME")
    ] = None,
    k_core: Annotated[
        int, typer.Option(min=1, help="Keep users and items that have this many events.")
    ] = 5,
    base_url: Annotated[
        str | None, typer.Option(help="A mirror that is laid out like the publisher's folder.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace earlier output.")] = False,
) -> None:
    """Download a data set, and prepare its events.csv.gz and items.csv.gz."""
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, SpinnerColumn

    from tigon_models.buckets.urls import is_url
    from tigon_models.errors import InputError
    from tigon_offline.data.public.fetch import fetch as fetch_benchmark

    if is_url(out):
        raise InputError("--out: give a local folder")
    console = Console(stderr=True)
    columns = SpinnerColumn(), "{task.description}", BarColumn(), DownloadColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(f"Preparing {name}", total=None)

        def show(file: str, done: int, total: int | None) -> None:
            doing = f"Preparing {name}" if done == total else f"Fetching {file}"
            # One byte short of full, so that the spinner turns while the files are parsed.
            bar.update(task, description=doing, completed=done - 1, total=total)

        folder = out or Path("data", name)
        done = fetch_benchmark(
            name, folder, k=k_core, base_url=base_url, force=force, on_bytes=show
        )

    typer.echo(
        f"{name}: {done.users:,} users, {done.items:,} items, "
        f"{done.events:,} of the {done.published_events:,} published events"
    )
    if done.undescribed_items:
        typer.echo(f"Items that the publisher doesn't describe: {done.undescribed_items:,}")
    typer.echo(f"Terms: {done.terms}")
    files = shlex.join([str(done.events_path), "--items", str(done.items_path)])
    typer.echo(f"Next: tigon train {files} --split leave-one-out --no-ratings --out model")
