"""Downloads that resume, and that never pass a part off as the whole."""

from collections.abc import Callable
from http import HTTPStatus
from http.client import HTTPException, IncompleteRead
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tigon_models.errors import InputError

ATTEMPTS = 3
TIMEOUT_SECONDS = 60

OnBytes = Callable[[str, int, int | None], None]  # the file's name, bytes so far, bytes in all


def download(url: str, path: Path, on_bytes: OnBytes) -> None:
    """Fetch `url` to `path`, unless it is there already. An unfinished file ends in `.part`."""
    if path.exists():
        return
    part = path.with_name(f"{path.name}.part")
    for _ in range(ATTEMPTS):
        try:
            _continue(url, part, on_bytes)
        except HTTPError as error:
            error.close()
            cause = f"the server answered {error.code}"
            if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                part.unlink(missing_ok=True)
            elif error.code < HTTPStatus.INTERNAL_SERVER_ERROR:
                raise InputError(
                    f"Can't fetch {url}: {cause}. If the files have moved, give --base-url."
                ) from None
        except IncompleteRead:
            cause = f"the download was cut off after {part.stat().st_size:,} bytes"
        except (OSError, HTTPException) as error:
            cause = str(getattr(error, "reason", error))
        else:
            part.replace(path)
            return
    raise InputError(f"Can't fetch {url}: {cause}. Run the command again to resume.")


def _continue(url: str, part: Path, on_bytes: OnBytes) -> None:
    done = part.stat().st_size if part.exists() else 0
    request = Request(url, headers={"Range": f"bytes={done}-"} if done else {})
    with urlopen(request, timeout=TIMEOUT_SECONDS) as response:
        if response.status != HTTPStatus.PARTIAL_CONTENT:  # the server starts from the beginning
            done = 0
        total = None if response.length is None else done + response.length
        with part.open("ab" if done else "wb") as file:
            while block := response.read(1 << 20):
                done += file.write(block)
                on_bytes(part.stem, done, total)
    if total is not None and done < total:
        raise IncompleteRead(b"")
