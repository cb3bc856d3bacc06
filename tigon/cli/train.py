"""`tigon train`."""

import atexit
import gc
import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tigon.cli.input_options import with_input_options
from tigon_models.errors import InputError

if TYPE_CHECKING:
    from tigon_offline.pipeline import TrainingResult

NOT_ACTIVATED = 3  # the exit status when the current version was to be replaced, and was kept
_OBJECTS_PER_COLLECTION = 50_000
_RECIPES = "tigon (the default), tiger, liger, resid, chronosid or liger-chrono."
_SIZES = "Of a paper's recipe: paper (the default), or small, which converges on a CPU."


@with_input_options
def train(
    out: Annotated[str, typer.Option(metavar="DIR", help="The model directory: a path, or s3://…")],
    events: Annotated[
        list[str] | None,
        typer.Argument(help="The log: files, folders or globs. Without it, the store's events."),
    ] = None,
    store: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Learn from this store's events and items too."),
    ] = None,
    items: Annotated[
        list[str] | None, typer.Option(help="The catalogue. Repeat it for several; later ones win.")
    ] = None,
    shown: Annotated[
        list[str] | None, typer.Option(metavar="FILE", help="The lists that the site showed.")
    ] = None,
    recipe: Annotated[str | None, typer.Option(help=_RECIPES)] = None,
    size: Annotated[str | None, typer.Option(help=_SIZES)] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE.toml", help="Settings.")] = None,
    assignments: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="One setting, such as text.encoder=hashed."
        ),
    ] = None,
    max_minutes: Annotated[float | None, typer.Option(help="Fit the run into this time.")] = None,
    seed: Annotated[int | None, typer.Option(show_default="0")] = None,
    device: Annotated[str | None, typer.Option(help="auto, cpu or cuda.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue an interrupted run.")] = False,
    split: Annotated[
        str | None, typer.Option(help="Hold out test events: leave-one-out or time.")
    ] = None,
    no_activate: Annotated[
        bool, typer.Option("--no-activate", help="Add the version, but keep the current one.")
    ] = False,
    update: Annotated[
        bool, typer.Option("--update", help="Start from the current version, and train briefly.")
    ] = False,
    full_when_due: Annotated[
        bool, typer.Option("--full-when-due", help="With --update: a full run if one is due.")
    ] = False,
    every: Annotated[
        str | None,
        typer.Option(metavar="1h", help="Keep retraining at this interval, in full when due."),
    ] = None,
    keep: Annotated[
        int | None, typer.Option(metavar="N", help="Then remove all but the newest N versions.")
    ] = None,
    store_users: Annotated[
        bool, typer.Option(help="Add the log's histories to the SQLite store beside DIR.")
    ] = True,
    *,
    input_settings: dict[str, object],
) -> None:
    """Train a model, add it to a model directory and make it current.

    The current version stays, and the exit status is 3, if the new one is worse than it, if a full
    run loses to a simple baseline, or while an experiment runs.
    """
    from tigon_offline.config.recipes import parse_setting

    settings = dict(map(parse_setting, assignments or []))
    arguments: dict[str, Any] = {
        "events": events,
        "items": items,
        "shown": shown,
        "out": out,
        "store": store,
        "recipe": recipe,
        "size": size,
        "config": config,
        "settings": settings | {f"input.{name}": value for name, value in input_settings.items()},
        "split": split,
        "max_minutes": max_minutes,
        "seed": seed,
        "device": device,
        "resume": resume,
        "activate": not no_activate,
        "update": update,
        "full_when_due": full_when_due or (update and every is not None),
        "keep": keep,
        "store_users": store_users,
    }
    if every is None:
        raise typer.Exit(_train_once(arguments))

    from tigon.cli.schedule import parse_interval, run_on_schedule
    from tigon_models.bundle.pruning import check_keep
    from tigon_offline.config.recipes import build_config

    # What would fail every time is refused now.
    seconds = parse_interval(every)
    build_config(arguments["settings"] | ({"recipe": recipe} if recipe else {}), config)
    if keep is not None:
        check_keep(keep)
    if resume:
        raise InputError("--resume: each of --every's runs has new data, so none can be resumed")
    run_on_schedule(partial(_train_once, arguments), out, seconds)


def _train_once(arguments: dict[str, Any]) -> int:
    """Return the exit status."""
    # By default the collector walks PyTorch's objects again and again, and frees none of them.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    from tigon import training
    from tigon_offline.updating.parent import TooFewNewEvents

    try:
        result = training.train(**arguments)
    except TooFewNewEvents as error:
        typer.echo(f"Nothing to update: {error}.")
        return 0
    if result is None:
        return 0
    print_summary(result)
    directory = shlex.quote(str(result.directory))
    if result.activated:
        typer.echo(f"Serve it with:  tigon serve {directory}")
        return 0
    cause = f": {result.kept_because}" if result.kept_because else ""
    command = f"tigon models activate {directory} {result.version}"
    typer.echo(f"It is not current{cause}. To use it:  {command}")
    return NOT_ACTIVATED if result.kept_because else 0


def print_summary(result: "TrainingResult") -> None:
    verdict = result.verdict
    early = ", stopped early by validation" if result.stopped_early else ""
    start = f" from {result.updated_from}" if result.updated_from else ""
    typer.echo(f"\nTrained version {result.version}{start} in {result.seconds:.0f} s{early}.")
    if verdict.events:
        typer.echo(f"{'':<30}Recall@10  NDCG@10")
    for name in sorted(verdict.ndcg, key=verdict.ndcg.__getitem__, reverse=True):
        typer.echo(f"  {name:<28}{verdict.recall[name]:>9.4f}{verdict.ndcg[name]:>9.4f}")
    behind = any(ndcg > verdict.ndcg["model"] for ndcg in verdict.ndcg.values())
    typer.secho(verdict.summary, fg="yellow" if behind else None)
    if result.full_run_due:
        typer.secho(f"A full run is due: {'; '.join(result.full_run_due)}.", fg="yellow")
