"""`tigon train`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tigon.cli.input_options import with_input_options

if TYPE_CHECKING:
    from tigon_offline.pipeline import TrainingResult

LOST_TO_BASELINES = 3  # the exit status when the current version was kept for that reason
_RECIPES = "tigon (the default), tiger, liger, resid, chronosid or liger-chrono."


@with_input_options
def train(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The model directory.")],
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
    recipe: Annotated[str | None, typer.Option(help=_RECIPES)] = None,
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
    *,
    input_settings: dict[str, object],
) -> None:
    """Train a model, add it to a model directory and make it current.

    A model that loses to a simple baseline doesn't replace a current one: the exit status is 3.
    """
    from tigon import training
    from tigon_offline.config.recipes import parse_setting

    settings = dict(map(parse_setting, assignments or []))
    result = training.train(
        events,
        items,
        out=out,
        store=store,
        recipe=recipe,
        config=config,
        settings=settings | {f"input.{name}": value for name, value in input_settings.items()},
        split=split,
        max_minutes=max_minutes,
        seed=seed,
        device=device,
        resume=resume,
        activate=not no_activate,
    )
    if result is None:
        return
    print_summary(result)
    directory = shlex.quote(str(out))
    if result.activated:
        typer.echo(f"Serve it with:  tigon serve {directory}")
        return
    typer.echo(f"It is not current. To use it:  tigon models activate {directory} {result.version}")
    if not no_activate:
        raise typer.Exit(LOST_TO_BASELINES)


def print_summary(result: "TrainingResult") -> None:
    verdict = result.verdict
    early = ", stopped early by validation" if result.stopped_early else ""
    typer.echo(f"\nTrained version {result.version} in {result.seconds:.0f} s{early}.")
    if verdict.events:
        typer.echo(f"{'':<30}Recall@10  NDCG@10")
    for name in sorted(verdict.ndcg, key=verdict.ndcg.__getitem__, reverse=True):
        typer.echo(f"  {name:<28}{verdict.recall[name]:>9.4f}{verdict.ndcg[name]:>9.4f}")
    behind = any(ndcg > verdict.ndcg["model"] for ndcg in verdict.ndcg.values())
    typer.secho(verdict.summary, fg="yellow" if behind else None)
