"""`tigon models`: the versions in a model directory."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from tigon.cli.serve import ModelDir

if TYPE_CHECKING:
    from tigon_models.bundle.directory import ModelDirectory

app = typer.Typer(
    no_args_is_help=True, help="List, activate, roll back and prune a model's versions."
)


@app.command("list")
def list_versions(model_dir: ModelDir) -> None:
    """List the versions, oldest first. A star marks the current one."""
    from tigon_models.bundle.directory import ModelDirectory
    from tigon_models.errors import BundleError

    directory = ModelDirectory(model_dir)
    versions = directory.versions()
    current = directory.current() if directory.has_current() or not versions else None
    typer.echo(f"  {'version':<17}{'recipe':<14}{'items':>10}  validation Recall@10")
    for version in versions:
        mark = "*" if version == current else " "
        try:
            manifest = directory.peek(version).manifest
        except BundleError as error:
            typer.echo(f"{mark} {version:<17}{error}")
            continue
        recall = manifest.metrics["validation"]["recall"].get("model")
        shown = "none" if recall is None else f"{recall:.4f}"
        typer.echo(f"{mark} {version:<17}{manifest.recipe:<14}{manifest.item_count:>10,}  {shown}")


@app.command()
def activate(
    model_dir: ModelDir,
    version: Annotated[str | None, typer.Argument(show_default="the newest")] = None,
) -> None:
    """Make a version current. Running services swap it in, and a test of versions ends."""
    from tigon_models.bundle.directory import ModelDirectory

    directory = ModelDirectory(model_dir)
    version = version or (directory.versions() or [directory.current()])[-1]
    verified = directory.open(version)  # held, so that it is downloaded only once
    with _changing_current(directory):
        directory.activate(verified.version)


@app.command()
def rollback(model_dir: ModelDir) -> None:
    """Go back to the version that was current before this one. A test of versions ends."""
    from tigon_models.bundle.directory import ModelDirectory

    directory = ModelDirectory(model_dir)
    directory.current()
    with _changing_current(directory):
        directory.rollback()


@contextmanager
def _changing_current(directory: "ModelDirectory") -> Iterator[None]:
    from tigon_models.bundle.experiment import ending_experiment, model_experiment
    from tigon_models.errors import BundleError

    running = None
    with directory.lock("experiment"), ending_experiment(directory):
        with suppress(BundleError):  # a damaged file must not stand in a rollback's way
            running = model_experiment(directory.path)
        yield
        current = directory.current()
    typer.echo(f"Version {current} is current.")
    if running and current != running.control:
        typer.echo(f"This ends the test of {running.variant} against {running.control}.")


@app.command()
def prune(
    model_dir: ModelDir,
    keep: Annotated[int, typer.Option(metavar="N", help="How many of the newest versions stay.")],
) -> None:
    """Remove old versions, but not the current one, one under test, or (if N > 1) the previous."""
    from tigon_models.bundle.pruning import prune_versions

    removed = prune_versions(model_dir, keep)
    typer.echo(f"Removed {', '.join(removed)}." if removed else "There is nothing to remove.")
