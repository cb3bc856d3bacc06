"""The `tigon` command. Its commands import their work lazily, so that `--help` is instant."""

import io
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from tigon.cli import data, events, items, models, placements, results
from tigon.cli.audience import audience
from tigon.cli.demo import demo
from tigon.cli.errors import exiting_on_errors
from tigon.cli.evaluate import evaluate
from tigon.cli.inspect import inspect
from tigon.cli.recommend import recommend
from tigon.cli.serve import serve
from tigon.cli.token import token
from tigon.cli.train import train

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (demo, train, evaluate, inspect, serve, recommend, audience, token, results.results):
    app.command()(command)
app.add_typer(models.app, name="models")
app.add_typer(results.app, name="experiment")
app.add_typer(items.app, name="items")
app.add_typer(placements.app, name="placements")
app.add_typer(events.app, name="events")
app.add_typer(data.app, name="data")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"tigon {version('tigon')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Train a recommender on a log of who did what and when, and serve it."""


def main() -> None:
    # Output quotes users' text, which the terminal's encoding may lack.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    with exiting_on_errors():
        app(prog_name="tigon")
