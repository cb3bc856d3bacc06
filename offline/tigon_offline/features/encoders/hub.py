"""Where an encoder's published files are: in a folder, or on the Hugging Face hub."""

import logging
from collections.abc import Callable
from pathlib import Path

from tigon_models.errors import InputError

REMEDY = (
    "give text.encoder a hub name or a folder with model.onnx and tokenizer.json, "
    "or use `--set text.encoder=hashed`, which needs no download"
)
# Gives a file's path, or None if the encoder has no such file.
Locate = Callable[[str], Path | None]


class DownloadError(InputError):
    def __init__(self, encoder: str, cause: str) -> None:
        super().__init__(f"can't get the encoder {encoder} ({cause}): {REMEDY}")
        self.cause = cause


def locator(encoder: str) -> Locate:
    if (folder := Path(encoder).expanduser()).is_dir():
        return lambda name: path if (path := folder / name).is_file() else None
    return lambda name: _download(encoder, name)


def _download(repository: str, name: str) -> Path | None:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    logger = logging.getLogger("huggingface_hub")
    level = logger.level
    logger.setLevel(logging.CRITICAL)  # it logs each retry
    try:
        if (cached := try_to_load_from_cache(repository, name)) is not None:
            return Path(cached) if isinstance(cached, str) else None
        return Path(hf_hub_download(repository, name))
    except Exception as error:  # the hub's HTTP clients share no base class
        # Through a mirror, a missing file's 404 arrives wrapped in another error.
        answers = (getattr(each, "response", None) for each in (error, error.__cause__))
        if any(getattr(answer, "status_code", None) == 404 for answer in answers):
            return None
        cause = str(error.__cause__ or error).strip() or type(error).__name__
        raise DownloadError(repository, cause.splitlines()[0]) from error
    finally:
        logger.setLevel(level)
