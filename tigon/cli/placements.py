"""`tigon placements`: the stored rules and campaigns."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tigon.cli.serve import ModelDir, StoreUrl
from tigon.cli.stores import placement_store, store_settings
from tigon_models.errors import InputError

if TYPE_CHECKING:
    from contextlib import closing

    from tigon_service.placements.placement import Placement
    from tigon_service.placements.store import Placements

app = typer.Typer(help="Show and change the rules of each placement.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="Such as home; `all` applies to every list.")]


@app.command("list")
def list_placements(model_dir: ModelDir, store: StoreUrl = None) -> None:
    """List the stored placements."""
    with _opened(model_dir, store) as placements:
        typer.echo("\n".join(map(_summary, placements.all())) or "No placement is stored.")


@app.command()
def show(model_dir: ModelDir, name: Name, store: StoreUrl = None) -> None:
    """Print a placement as JSON, which `set` takes back."""
    with _opened(model_dir, store) as placements:
        typer.echo(json.dumps(placements.get(name), indent=2))


@app.command("set")
def set_placement(
    model_dir: ModelDir,
    name: Name,
    file: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="As for PUT /placements/NAME.")
    ],
    store: StoreUrl = None,
) -> None:
    """Replace a placement's rules and campaigns with those of a JSON file."""
    try:
        fields = json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: not valid JSON ({error})") from None
    if not isinstance(fields, dict):
        raise InputError(f'{file}: must hold an object, such as {{"rules": {{"k": 8}}}}')
    _save(model_dir, store, name, fields)


@app.command()
def delete(model_dir: ModelDir, name: Name, store: StoreUrl = None) -> None:
    """Stop applying a placement's rules. Its revisions stay."""
    with _opened(model_dir, store) as placements:
        typer.echo(_summary(placements.delete(name)))


@app.command()
def revisions(model_dir: ModelDir, name: Name, store: StoreUrl = None) -> None:
    """List a placement's revisions, newest first."""
    with _opened(model_dir, store) as placements:
        typer.echo("\n".join(map(_summary, placements.revisions(name))))


@app.command()
def restore(model_dir: ModelDir, name: Name, revision: int, store: StoreUrl = None) -> None:
    """Go back to an earlier revision, by saving it as a new one."""
    with _opened(model_dir, store) as placements:
        kept = placements.revisions(name)
    if (wanted := next((each for each in kept if each["revision"] == revision), None)) is None:
        span = f"{kept[-1]['revision']} to {kept[0]['revision']}"
        raise InputError(f"REVISION: {name!r} has the revisions {span}")
    if wanted["deleted"]:
        raise InputError(f"REVISION: {revision} is a deletion; use `tigon placements delete`")
    _save(model_dir, store, name, {**wanted, "revision": kept[0]["revision"]})


def _save(model_dir: str, store: str | None, name: str, fields: dict[str, Any]) -> None:
    from tigon.recommender import Recommender

    with Recommender.load(model_dir, store=store, follow=False) as recommender:
        saved = recommender.placements.save(name, fields)
    for warning in saved["warnings"]:
        typer.echo(f"warning: {warning}", err=True)
    typer.echo(_summary(saved))


def _opened(model_dir: str, store: str | None) -> "closing[Placements]":
    store_settings(model_dir, store)  # an absent store must not pass for an empty one
    return placement_store(model_dir, store)


def _summary(placement: "Placement") -> str:
    saved = datetime.fromtimestamp(placement["saved_at"], UTC)
    campaigns = ", ".join(repr(each["name"]) for each in placement["campaigns"]) or "none"
    content = f"rules: {', '.join(placement['rules']) or 'none'}; campaigns: {campaigns}"
    return (
        f"{placement['name']}, revision {placement['revision']} of {saved:%Y-%m-%d %H:%M} UTC: "
        + ("deleted" if placement["deleted"] else content)
    )
