"""`tigon results` and `tigon experiment`: what lists earned, and A/B tests."""

import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tigon.cli.serve import ModelDir, StoreUrl
from tigon.cli.stores import event_store, placement_store
from tigon_models.errors import InputError

if TYPE_CHECKING:
    from tigon_service.results.metrics import Figures, Unit
    from tigon_service.results.report import Report

app = typer.Typer(no_args_is_help=True, help="Test a holdout, a version or rules on some users.")

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, as the route gives it.")]


def results(
    model_dir: ModelDir,
    days: Annotated[int, typer.Option(help="How many days' lists, in UTC, with today.")] = 30,
    placement: Annotated[str | None, typer.Option(help="Show only this placement.")] = None,
    by: Annotated[
        Literal["placement", "version", "day"], typer.Option(help="What each row stands for.")
    ] = "placement",
    store: StoreUrl = None,
    as_json: AsJson = False,
    as_csv: Annotated[
        bool, typer.Option("--csv", help="Print a CSV, by day, placement and version.")
    ] = False,
) -> None:
    """Show what each placement's lists led to: clicks, carts, orders, returns and value."""
    from tigon_service.results.placements import read_results, results_csv

    if as_json and as_csv:
        raise InputError("--csv: can't go with --json")
    with event_store(model_dir, store) as source:
        if as_csv:
            typer.echo(results_csv(source.tallies, days, placement).encode(), nl=False)
            return
        found = read_results(source.tallies, model_dir, days, placement)
    tables: dict[str, Sequence[Mapping[str, object]]] = {
        "placement": found["placements"],
        "version": found["results"],
        "day": found["by_day"],
    }
    if as_json:
        typer.echo(json.dumps(found, indent=2))
    elif found["placements"]:
        _print_table(list(tables[by][0]), [list(row.values()) for row in tables[by]])
    else:
        named = "" if placement is None else f" on {placement!r}"
        typer.echo(f"The store at {source.name} has no lists of the last {days} days{named}.")


@app.command()
def start(
    model_dir: ModelDir,
    version: Annotated[
        str | None, typer.Argument(help="Test this version; `tigon models list` has them.")
    ] = None,
    holdout: Annotated[bool, typer.Option("--holdout", help="Test giving no lists.")] = False,
    popular: Annotated[bool, typer.Option("--popular", help="Test giving bestsellers.")] = False,
    rules: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Test this JSON in place of the placement's rules."),
    ] = None,
    placement: Annotated[
        str | None,
        typer.Option(help="Test on this placement alone.", show_default="the whole site"),
    ] = None,
    share: Annotated[float, typer.Option(help="The variant's share of users.")] = 0.1,
    store: StoreUrl = None,
) -> None:
    """Give a share of users something else. Requests without a user_id take no part."""
    from tigon.recommender import Recommender
    from tigon_service.api import experiments
    from tigon_service.settings import read_settings

    arm = {"version": version, "holdout": holdout, "popular": popular, "rules": _read_rules(rules)}
    with ExitStack() as opened:
        experiment, warnings = experiments.start(
            read_settings(model_dir=model_dir, store=store),
            arm | {"placement": placement, "share": share},
            lambda: (
                opened.enter_context(Recommender.load(model_dir, store=store, follow=False)).ranker
            ),
        )
    against = "the usual lists" if version is None else experiment.control
    typer.echo(f"Testing {experiment.label} with {100 * share:g}% of users, against {against}.")
    for warning in warnings:
        typer.echo(f"warning: {warning}", err=True)


def _read_rules(path: Path | None) -> object:
    if path is None:
        return None
    try:
        rules = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"--rules: {path} can't be read as JSON: {error}") from None
    if not isinstance(rules, dict):
        raise InputError(f'--rules: {path} must hold an object, such as {{"k": 8}}')
    return rules["rules"] if rules.keys() == {"rules"} else rules  # as a placement is written


@app.command()
def report(
    model_dir: ModelDir,
    lift: Annotated[float, typer.Option(help="The smallest lift worth finding: 0.1 is 10%.")] = 0.1,
    store: StoreUrl = None,
    as_json: AsJson = False,
) -> None:
    """Compare the arms of the running experiment, or else of the last one."""
    from tigon_models.bundle.directory import ModelDirectory
    from tigon_service.results.report import read_report
    from tigon_service.settings import read_settings

    with event_store(model_dir, store) as source:
        kinds = ModelDirectory(model_dir).event_kinds(
            read_settings(model_dir=model_dir).event_kinds
        )
        found = read_report(source, model_dir, kinds, lift)
    if found["experiment"] is None:
        raise InputError(f"{model_dir} has had no experiment: run `tigon experiment start`")
    if as_json:
        typer.echo(json.dumps(found, indent=2))
    else:
        _print_report(found)


@app.command()
def stop(
    model_dir: ModelDir,
    promote: Annotated[
        bool, typer.Option("--promote", help="Give everyone the tested version or rules.")
    ] = False,
    store: StoreUrl = None,
) -> None:
    """End the experiment. Running services switch without a failed request."""
    from tigon_models.bundle.directory import ModelDirectory
    from tigon_service.api import experiments
    from tigon_service.settings import read_settings

    with ExitStack() as opened:
        stopped = experiments.stop(
            read_settings(model_dir=model_dir, store=store),
            lambda: opened.enter_context(placement_store(model_dir, store)),
            promote=promote,
        )
    outcome = f"Version {ModelDirectory(model_dir).current()} is current."
    if promote and stopped.kind == "rules":
        with event_store(model_dir, store, create=True) as kept:
            outcome = f"They are now the rules of {stopped.placement or 'all'!r} in {kept.name}."
    typer.echo(f"Stopped testing {stopped.label}. {outcome}")


def _print_report(found: "Report") -> None:
    from tigon_models.bundle.experiment import Experiment

    experiment, state = Experiment(**found["experiment"] or {}), "running"
    if experiment.stopped_at is not None:
        state = f"{'promoted' if experiment.promoted else 'stopped'} {_time(experiment.stopped_at)}"
        if experiment.replaced_by:
            state += f", when {experiment.replaced_by} was made current"
    typer.echo(f"{found['summary']}\n{found['next_step']}\n")
    typer.echo(
        f"The test of {experiment.label}, with {100 * experiment.share:g}% of users: "
        f"started {_time(experiment.started_at)}, {state}\n"
    )
    _print_table(
        ["arm", "users", "lists", *found["arms"][0]["outcomes"]],
        [
            [f"{arm['arm']}: {arm['label']}", arm["users"], arm["lists"], *arm["outcomes"].values()]
            for arm in found["arms"]
        ],
    )
    typer.echo()
    rows = [_compared(each["label"], each, each["unit"]) for each in found["metrics"]]
    rows += [
        _compared(each["rate"].replace("_", " ").capitalize(), each, "count")
        for each in found["rates"]
    ]
    _print_table(
        ["", "control", "variant", "difference", "95% interval", "lift", "the variant is"], rows
    )
    for warning in found["warnings"]:
        typer.echo(f"warning: {warning}")


def _compared(label: str, found: "Figures", unit: "Unit") -> list[object]:
    from tigon_service.results.wording import number

    def shown(amount: float | None, sign: str = "") -> str | None:
        return None if amount is None else number(amount, unit, sign)

    verdicts = {"too_early": "too early to tell", "no_difference": "not clearly different"}
    return [
        f"{label}, in %" if unit == "share" else label,
        shown(found["control"]),
        shown(found["variant"]),
        shown(found["difference"], "+"),
        found["interval"] and " to ".join(number(it, unit, "+") for it in found["interval"]),
        None if found["lift"] is None else f"{found['lift']:+.1%}",
        verdicts.get(found["verdict"], found["verdict"]),
    ]


def _print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [header, *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *rest in lines:
        typer.echo("  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]))


def _cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.2f}" if abs(value) >= 10 or not value else f"{value:.4f}"
    return f"{value:,}" if isinstance(value, int) else "-" if value is None else str(value)


def _time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
