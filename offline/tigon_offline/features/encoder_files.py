"""Finds a sentence encoder's files, in a folder or on the Hugging Face hub."""

from collections.abc import Callable
from pathlib import Path

from tigon_models.errors import InputError
from tigon_models.text.encoders import MODEL_FILE, POOLING_FILE, TOKENIZER_FILE

ALIASES = {"all-MiniLM-L6-v2": "Xenova/all-MiniLM-L6-v2"}
REMEDY = (
    "give text.encoder a hub name or a folder with model.onnx and tokenizer.json, "
    "or use `--set text.encoder=hashed`, which needs no download"
)
# The name of each file in a bundle, and where publishers put it.
_PLACES = {
    TOKENIZER_FILE: ("tokenizer.json",),
    MODEL_FILE: ("onnx/model.onnx", "model.onnx"),
    "model.onnx_data": ("onnx/model.onnx_data", "model.onnx_data"),
    POOLING_FILE: ("1_Pooling/config.json", POOLING_FILE),
}


def find_encoder_files(encoder: str) -> dict[str, Path]:
    """Return the encoder's files by their names in a bundle, downloading them if need be."""
    folder = Path(encoder).expanduser()
    if folder.is_dir():
        return _collect(encoder, lambda name: path if (path := folder / name).is_file() else None)

    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

    repository = ALIASES.get(encoder, encoder)

    def cached(name: str) -> Path | None:
        path = try_to_load_from_cache(repository, name)
        return Path(path) if isinstance(path, str) else None

    def download(name: str) -> Path | None:
        try:
            return Path(hf_hub_download(repository, name))
        except (EntryNotFoundError, HfHubHTTPError) as error:
            # Through a mirror, a missing file's 404 arrives wrapped in another error.
            answer = error if isinstance(error, HfHubHTTPError) else error.__cause__
            absent = isinstance(answer, HfHubHTTPError) and answer.response.status_code == 404
            if absent and name != TOKENIZER_FILE:
                return None
            raise

    try:
        # The model is fetched last, so once it is cached the hub needn't be asked again.
        complete = any(map(cached, _PLACES[MODEL_FILE])) and cached(TOKENIZER_FILE)
        return _collect(encoder, cached if complete else download)
    except (OSError, ValueError, EntryNotFoundError, HfHubHTTPError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"can't get the encoder {encoder} ({cause}): {REMEDY}") from error


def _collect(encoder: str, locate: Callable[[str], Path | None]) -> dict[str, Path]:
    files = {}
    for name in sorted(_PLACES, key=lambda name: name == MODEL_FILE):
        if path := next(filter(None, map(locate, _PLACES[name])), None):
            files[name] = path
        elif name in (MODEL_FILE, TOKENIZER_FILE):
            raise InputError(f"the encoder {encoder} has no {name}: {REMEDY}")
    return files
