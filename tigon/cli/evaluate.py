"""`tigon evaluate`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from tigon.cli.input_options import with_input_options
from tigon.cli.serve import ModelDir


@with_input_options
def evaluate(
    model_dir: ModelDir,
    events: Annotated[list[str], typer.Argument(help="The log: files, folders or globs.")],
    items: Annotated[
        list[str] | None,
        typer.Option(help="A catalogue. Items that the model lacks are registered as new."),
    ] = None,
    shown: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE", help="Re-rank the lists that the site showed, and score them."
        ),
    ] = None,
    version: Annotated[str | None, typer.Option(show_default="the current one")] = None,
    replay: Annotated[
        bool,
        typer.Option("--replay", help="Predict later visits in time order, against live counting."),
    ] = False,
    mode: Annotated[
        str | None,
        typer.Option(show_default="the model's", help="hybrid, liger, generative or dense."),
    ] = None,
    beam: Annotated[int | None, typer.Option(show_default="the model's")] = None,
    now: Annotated[
        str | None,
        typer.Option(help="unknown or given: whether a request knows when its target happened."),
    ] = None,
    seen: Annotated[
        str | None, typer.Option(show_default="both", help="Seen items: kept, removed or both.")
    ] = None,
    max_targets: Annotated[
        int | None, typer.Option(help="Score a fixed random sample of this size (a replay: 3,000).")
    ] = None,
    baselines: Annotated[bool, typer.Option(help="Score the simple baselines too.")] = True,
    against: Annotated[
        str | None, typer.Option(metavar="DIR", help="Compare with another model, in pairs.")
    ] = None,
    against_version: Annotated[
        str | None, typer.Option(help="The other model's version; alone, one in the same DIR.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not tables.")] = False,
    lists: Annotated[
        Path | None,
        typer.Option(metavar="FILE.jsonl", help="Write each target's user, request and list."),
    ] = None,
    analyses: Annotated[bool, typer.Option("--analyses", help="Add the papers' analyses.")] = False,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Write a page with the analyses and the curves."),
    ] = None,
    analysis_targets: Annotated[
        int, typer.Option(help="Most warm, and most cold, targets for the analyses of the beam.")
    ] = 1000,
    category_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="The column for the same-category rate.")
    ] = None,
    engine: Annotated[str, typer.Option(help="auto, onnx or torch.")] = "auto",
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
    threads: int = 1,
    *,
    input_settings: dict[str, object],
) -> None:
    """Score a model as it would be served, on events that it has not learned from."""
    from tigon import evaluation
    from tigon_offline.evaluation.report.text import as_text

    protocol: dict[str, Any] = {
        k: v for k, v in {"now": now, "seen": seen}.items() if v is not None
    }
    result = evaluation.evaluate(
        model_dir,
        events,
        items,
        shown=shown,
        version=version,
        against=against,
        against_version=against_version,
        report=report,
        lists=lists,
        input_settings=input_settings,
        replay=replay,
        mode=mode,
        beam=beam,
        max_targets=max_targets,
        baselines=baselines,
        analyses=analyses,
        analysis_targets=analysis_targets,
        category_column=category_column,
        engine=engine,
        device=device,
        threads=threads,
        **protocol,
    )
    typer.echo(json.dumps(result.to_json(), indent=2) if as_json else as_text(result))
    if report:
        typer.echo(f"\nWrote {report}", err=True)
