"""The API's reference at /docs: Swagger UI, served from a package so that it needs no internet."""

from importlib.resources import files

from fastapi import FastAPI, HTTPException, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.responses import FileResponse

_SCRIPT, _STYLE = "swagger-ui-bundle.js", "swagger-ui.css"


def add_reference_routes(app: FastAPI) -> None:
    @app.get("/docs", include_in_schema=False)
    async def reference() -> Response:
        # Relative, so that the page works under a proxy's prefix.
        return get_swagger_ui_html(
            openapi_url="openapi.json",
            title="Tigon's API",
            swagger_js_url=f"docs/{_SCRIPT}",
            swagger_css_url=f"docs/{_STYLE}",
            swagger_favicon_url="dashboard/icon.svg",
        )

    @app.get("/docs/{path}", include_in_schema=False)
    async def asset(path: str) -> Response:
        if path not in (_SCRIPT, _STYLE):
            raise HTTPException(404)
        return FileResponse(str(files("fastapi_swagger.resources") / path))
