"""`tigon results` and `tigon experiment`: what lists earned, and A/B tests."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import typer

from tigon.cli.serve import ModelDir, StoreUrl
from tigon.cli.stores import event_store
from tigon_models.errors import InputError

if TYPE_CHECKING:
    from tigon_service.results.report import Report

app = typer.Typer(no_args_is_help=True, help="Test a version against the current one, on users.")

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, as the route gives it.")]


def results(
    model_dir: ModelDir,
    days: Annotated[int, typer.Option(help="How many days' lists, in UTC, with today.")] = 30,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """Show lists served, clicks, purchases and value, by placement and model version."""
    from tigon_service.results.placements import read_results

    with event_store(model_dir, store) as source:
        found = read_results(source.tallies, days)
    if as_json:
        typer.echo(json.dumps(found, indent=2))
    elif rows := found["results"]:
        _print_table(list(rows[0]), [list(row.values()) for row in rows])
    else:
        typer.echo(f"The store at {source.name} has no lists of the last {days} days.")


@app.command()
def start(
    model_dir: ModelDir,
    version: Annotated[str, typer.Argument(help="The variant; `tigon models list` has them.")],
    share: Annotated[float, typer.Option(help="The variant's share of users.")] = 0.1,
) -> None:
    """Serve a version to a share of users. Requests without a user_id get the current one."""
    from tigon_models.bundle.directory import ModelDirectory
    from tigon_models.bundle.experiment import start_experiment
    from tigon_models.bundle.manifest import modes_of

    experiment = start_experiment(model_dir, version, share)
    typer.echo(f"Testing {version} on {100 * share:g}% of users, against {experiment.control}.")
    directory = ModelDirectory(model_dir)
    control, variant = (directory.peek(name).manifest for name in (experiment.control, version))
    refused = {
        "mode": set[str](modes_of(control.network)) - set(modes_of(variant.network)),
        "predict": set(control.events.types) - set(variant.events.types),
    }
    for field, lacking in refused.items():
        if lacking:
            names = ", ".join(sorted(lacking))
            typer.echo(
                f"warning: the variant refuses requests whose `{field}` is {names}", err=True
            )


@app.command()
def report(
    model_dir: ModelDir,
    lift: Annotated[float, typer.Option(help="The smallest lift worth finding: 0.1 is 10%.")] = 0.1,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """Compare the arms of the running experiment, or else of the last one."""
    from tigon_service.results.report import read_report

    with event_store(model_dir, store) as source:
        found = read_report(source.tallies, model_dir, lift)
    if found["experiment"] is None:
        raise InputError(f"{model_dir} has had no experiment: run `tigon experiment start`")
    if as_json:
        typer.echo(json.dumps(found, indent=2))
    else:
        _print_report(found)


@app.command()
def stop(
    model_dir: ModelDir,
    promote: Annotated[bool, typer.Option("--promote", help="Make the variant current.")] = False,
) -> None:
    """End the experiment. Running services switch without a failed request."""
    from tigon_models.bundle.directory import ModelDirectory
    from tigon_models.bundle.experiment import stop_experiment

    stopped = stop_experiment(model_dir, promote=promote)
    current = ModelDirectory(model_dir).current()
    typer.echo(f"Stopped testing {stopped.variant}. Version {current} is current.")


def _print_report(found: "Report") -> None:
    experiment, arms = found["experiment"] or {}, found["arms"]
    state = "running"
    if experiment["stopped_at"] is not None:
        ending = "promoted" if experiment["promoted"] else "stopped"
        state = f"{ending} {_time(experiment['stopped_at'])}"
        if third := experiment["replaced_by"]:
            state += f", when {third} was made current"
    typer.echo(
        f"{experiment['variant']} on {100 * experiment['share']:g}% of users: "
        f"started {_time(experiment['started_at'])}, {state}\n"
    )
    _print_table(list(arms[0]), [list(arm.values()) for arm in arms])
    typer.echo()
    rows = [
        [
            rate["rate"],
            rate["control"],
            rate["variant"],
            rate["difference"],
            rate["interval"] and " to ".join(map(_cell, rate["interval"])),
            None if rate["lift"] is None else f"{rate['lift']:+.1%}",
        ]
        for rate in found["rates"]
    ]
    _print_table(["rate", "control", "variant", "difference", "95% interval", "lift"], rows)
    typer.echo()
    for rate in found["rates"]:
        typer.echo(f"{_cell(rate['rate']).replace('_', ' ').capitalize()}. {rate['summary']}")
    for warning in found["warnings"]:
        typer.echo(f"warning: {warning}")


def _print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [header, *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *rest in lines:
        typer.echo("  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 10 else f"{value:.4f}"
    return f"{value:,}" if isinstance(value, int) else "-" if value is None else str(value)


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
