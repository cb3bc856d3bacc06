"""`tigon serve`."""

from typing import Annotated

import typer

ModelDir = Annotated[
    str,
    typer.Argument(
        metavar="DIR", envvar="TIGON_MODEL_DIR", help="The model directory: a path, or s3://…"
    ),
]
StoreUrl = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="redis://…, redis+cluster://…, redis+sentinel://… or sqlite:///PATH. "
        "By default, a SQLite file beside DIR.",
    ),
]


def serve(
    model_dir: ModelDir,
    host: Annotated[str | None, typer.Option(show_default="127.0.0.1")] = None,
    port: Annotated[int | None, typer.Option(show_default="8000", help="0 picks one.")] = None,
    workers: Annotated[int | None, typer.Option(show_default="1", help="One a core.")] = None,
    store: StoreUrl = None,
    device: Annotated[str | None, typer.Option(help="auto, cpu or cuda.")] = None,
    engine: Annotated[str | None, typer.Option(help="auto, onnx or torch.")] = None,
    threads: Annotated[
        int | None, typer.Option(show_default="1", help="Compute threads in each worker.")
    ] = None,
    allow_open_writes: Annotated[
        bool,
        typer.Option("--allow-open-writes", help="Serve beyond loopback with no admin key."),
    ] = False,
    access_log: Annotated[
        bool, typer.Option("--access-log", help="Log successful reads too.")
    ] = False,
) -> None:
    """Serve recommendations over HTTP.

    Every option is also a TIGON_* variable. TIGON_API_KEY guards reads, and TIGON_ADMIN_KEY
    guards changes.
    """
    from tigon_service.runtime import server
    from tigon_service.settings import read_settings

    settings = read_settings(
        model_dir=model_dir,
        host=host,
        port=port,
        workers=workers,
        store=store,
        device=device,
        engine=engine,
        threads=threads,
        allow_open_writes=allow_open_writes or None,
        access_log=access_log or None,
    )
    server.serve(settings)
