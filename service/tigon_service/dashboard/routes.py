"""Serves the dashboard's files. Its data comes from the public API, under the same keys."""

from pathlib import Path

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import RedirectResponse

_STATIC = Path(__file__).with_name("static")
_MEDIA_TYPES = {
    "html": "text/html",
    "css": "text/css",
    "js": "text/javascript",
    "svg": "image/svg+xml",
}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy allowed, the browser refuses to parse any string as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def add_dashboard_routes(app: FastAPI) -> None:
    assets = {
        file.relative_to(_STATIC).as_posix(): (file.read_bytes(), media_type)
        for file in _STATIC.rglob("*")
        if (media_type := _MEDIA_TYPES.get(file.suffix[1:]))
    }
    page, page_type = assets.pop("index.html")

    @app.get("/", include_in_schema=False)
    async def root(request: Request) -> Response:
        return _redirect("dashboard", request)

    @app.get("/dashboard", include_in_schema=False)
    async def dashboard() -> Response:
        return Response(page, headers=_HEADERS, media_type=page_type)

    @app.get("/dashboard/{path:path}", include_in_schema=False)
    async def asset(request: Request, path: str) -> Response:
        if not path:
            return _redirect("../dashboard", request)
        if path not in assets:
            raise HTTPException(404)
        content, media_type = assets[path]
        return Response(content, headers=_HEADERS, media_type=media_type)


def _redirect(page: str, request: Request) -> Response:
    """`page` is relative, as the page's links are, so that it works under a proxy's prefix."""
    query = request.scope["query_string"].decode("latin-1")
    return RedirectResponse(f"{page}?{query}" if query else page)
