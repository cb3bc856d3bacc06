"""Downloads that resume, and that never pass a part off as the whole."""

from collections.abc import Callable
from http import HTTPStatus
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tenacity import Retrying, retry_if_exception, stop_after_attempt

from tigon_models.errors import InputError

ATTEMPTS = 3
TIMEOUT_SECONDS = 60
_PAST_THE_END = HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE

OnBytes = Callable[[str, int, int | None], None]  # the file's name, bytes so far, bytes in all


def download(url: str, path: Path, on_bytes: OnBytes) -> None:
    """Fetch `url` to `path`, unless it is there already. An unfinished file ends in `.part`."""
    if path.exists():
        return
    part = path.with_name(f"{path.name}.part")
    retrying = Retrying(
        retry=retry_if_exception(_is_transient), stop=stop_after_attempt(ATTEMPTS), reraise=True
    )
    try:
        retrying(_continue, url, part, on_bytes)
    except (OSError, HTTPException) as error:
        remedy = (
            "Run the command again to resume"
            if _is_transient(error)
            else "If the files have moved, give --base-url"
        )
        raise InputError(f"Can't fetch {url}: {_cause(error, part)}. {remedy}.") from None
    part.replace(path)


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, HTTPError):
        return error.code == _PAST_THE_END or error.code >= HTTPStatus.INTERNAL_SERVER_ERROR
    return isinstance(error, OSError | HTTPException)


def _cause(error: Exception, part: Path) -> str:
    if isinstance(error, HTTPError):
        return f"the server answered {error.code}"
    if isinstance(error, IncompleteRead):
        return f"the download was cut off after {part.stat().st_size:,} bytes"
    return str(getattr(error, "reason", error))


def _continue(url: str, part: Path, on_bytes: OnBytes) -> None:
    done = part.stat().st_size if part.exists() else 0
    request = Request(url, headers={"Range": f"bytes={done}-"} if done else {})
    try:
        response = urlopen(request, timeout=TIMEOUT_SECONDS)
    except HTTPError as error:
        error.close()
        if error.code == _PAST_THE_END:
            part.unlink(missing_ok=True)
        raise
    with response:
        if response.status != HTTPStatus.PARTIAL_CONTENT:  # the server starts from the beginning
            done = 0
        total = None if response.length is None else done + response.length
        with part.open("ab" if done else "wb") as file:
            while block := response.read(1 << 20):
                done += file.write(block)
                on_bytes(part.stem, done, total)
    if total is not None and done < total:
        raise IncompleteRead(b"")
