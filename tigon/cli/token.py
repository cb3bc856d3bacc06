"""`tigon token`."""

import json
from typing import Annotated

import typer

from tigon.cli.serve import ModelDir, StoreUrl
from tigon.cli.stores import placement_store, store_settings


def token(
    model_dir: ModelDir,
    user_id: Annotated[str | None, typer.Argument(show_default="a new visitor")] = None,
    store: StoreUrl = None,
) -> None:
    """Print a token for a user's pages. TIGON_API_KEY must be set as it is for the service."""
    from tigon_service.api.bodies import checked
    from tigon_service.api.browser.tokens import Signer
    from tigon_service.api.schemas import build_schemas

    settings = store_settings(model_dir, store)
    checked(build_schemas(settings).token, {"user_id": user_id})
    with placement_store(model_dir, store) as placements:
        typer.echo(json.dumps(Signer(settings, placements).issue(user_id)))
