"""`tigon demo`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from tigon.cli.train import print_summary


def demo(
    out: Annotated[Path, typer.Option(help="Where the shop's files and model go.")] = Path("demo"),
    host: Annotated[str | None, typer.Option(show_default="127.0.0.1")] = None,
    port: Annotated[int | None, typer.Option(show_default="8000")] = None,
    encoder: Annotated[
        str | None, typer.Option(help="The text encoder; `hashed` needs no download.")
    ] = None,
    no_serve: Annotated[bool, typer.Option("--no-serve", help="Stop after training.")] = False,
) -> None:
    """Simulate a small shop, train on it and serve it. A second run reuses the model."""
    from tigon_models.buckets.urls import is_url
    from tigon_models.bundle.directory import ModelDirectory
    from tigon_models.errors import InputError
    from tigon_service.runtime.server import serve
    from tigon_service.settings import read_settings

    if is_url(out):
        raise InputError("--out: the demo needs a local folder")
    model = out / "model"
    settings = read_settings(model_dir=model, host=host, port=port)
    if ModelDirectory(model).has_current():
        typer.echo(f"Using the model in {model}; delete {out} to train again.")
    else:
        _train(out, model, encoder)
    if not no_serve:
        serve(settings, on_ready=_print_invitation)


def _train(folder: Path, model: Path, encoder: str | None) -> None:
    from tigon import training
    from tigon_offline.data.simulation import simulate_shop

    files = folder / "simulated-events.csv", folder / "simulated-items.csv"
    folder.mkdir(parents=True, exist_ok=True)
    for table, path in zip(simulate_shop(baskets=True), files, strict=True):
        table.write_csv(path)
    typer.echo(f"Simulated a shop: {files[0]} and {files[1]}.")
    settings = {"text.encoder": encoder} if encoder else {}
    if result := training.train(*files, out=model, settings=settings, max_minutes=1.25):
        print_summary(result)


def _print_invitation(url: str) -> None:
    bought = {"item_id": "alder-pro-printer", "event_type": "purchase"}
    history = [bought | {"timestamp": "2026-03-01T09:30:00Z"}]
    body = json.dumps({"history": history, "now": "2026-03-01T09:40:00Z", "k": 3})
    typer.echo(
        f"\nTen minutes after buying a printer, the simulated customers buy ink:\n\n"
        f"  curl {url}/recommend -H 'Content-Type: application/json' -d '{body}'\n\n"
        f"Set `now` to 2026-04-10 and they buy paper. Or click an item, and watch your own list "
        f"follow:\n\n  {url}/dashboard?item=alder-pro-printer&user=you\n"
    )
