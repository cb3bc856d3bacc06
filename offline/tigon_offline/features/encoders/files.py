"""Gathers the files that a bundle keeps of a sentence encoder."""

import json
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import asdict, replace
from hashlib import sha256
from pathlib import Path, PurePosixPath

import onnx
from safetensors.numpy import load_file, save

from tigon_models.bundle.files import file_checksum
from tigon_models.errors import InputError
from tigon_models.text.encoders import MODEL_FILE, TOKENIZER_FILE
from tigon_models.text.pipeline import DENSE_FILE, FORMAT, PIPELINE_FILE, Pipeline
from tigon_offline.config.schema import TextConfig
from tigon_offline.features.cache import cache_folder
from tigon_offline.features.encoders.bert import bert_as_onnx, check_supported
from tigon_offline.features.encoders.hub import REMEDY, Locate, locator
from tigon_offline.features.encoders.modules import UnsupportedEncoder, read_json, read_pipeline

ENGLISH = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
ALIASES = {"all-MiniLM-L6-v2": ENGLISH}


def find_tokenizer(encoder: str) -> Path:
    if (path := locator(ALIASES.get(encoder, encoder))(TOKENIZER_FILE)) is None:
        raise InputError(f"the encoder {encoder} has no {TOKENIZER_FILE}, or isn't there: {REMEDY}")
    return path


def find_encoder_files(config: TextConfig) -> dict[str, Path]:
    """Return the encoder's files by their names in a bundle, downloading them if need be."""
    encoder = ALIASES.get(config.encoder, config.encoder)
    locate, files = locator(encoder), {TOKENIZER_FILE: find_tokenizer(encoder)}
    try:
        if Path(encoder, PIPELINE_FILE).is_file():  # a bundle's own copy
            files |= {name: path for name in (PIPELINE_FILE, DENSE_FILE) if (path := locate(name))}
        else:
            # These two need no configuration, so once they are cached the hub isn't asked again.
            is_plain = encoder in (ENGLISH, MULTILINGUAL)
            files |= _pipeline_files((lambda _: None) if is_plain else locate, config)
        return files | _network_files(locate)
    except UnsupportedEncoder as error:
        raise InputError(f"the encoder {encoder} {error}: {REMEDY}") from None
    except (InputError, ImportError):
        raise
    except Exception as error:  # the readers of these formats share no base class
        raise InputError(f"the encoder {encoder} can't be read ({error!r}): {REMEDY}") from error


def _pipeline_files(locate: Locate, config: TextConfig) -> dict[str, Path]:
    pipeline, weights = read_pipeline(locate, config.prefix)
    if (pipeline.max_tokens or 0) >= config.max_tokens:
        pipeline = replace(pipeline, max_tokens=None)
    contents = {DENSE_FILE: save(weights)} if weights else {}
    if pipeline != Pipeline():
        contents[PIPELINE_FILE] = json.dumps({"format": FORMAT} | asdict(pipeline)).encode()
    return {
        name: _kept(sha256(data).hexdigest(), name, lambda path: path.write_bytes(data))  # noqa: B023
        for name, data in contents.items()
    }


def _network_files(locate: Locate) -> dict[str, Path]:
    for folder in ("onnx/", ""):
        if graph := locate(folder + MODEL_FILE):
            return _with_external_data(graph, lambda name: locate(folder + name))  # noqa: B023
    if config := read_json(locate, "config.json"):
        check_supported(config)
    if not config or (weights := locate("model.safetensors")) is None:
        raise UnsupportedEncoder(f"has no {MODEL_FILE}, nor a config.json and a model.safetensors")

    def convert(path: Path) -> None:
        path.write_bytes(bert_as_onnx(load_file(weights), config))

    key = sha256(f"{file_checksum(weights)} {config}".encode()).hexdigest()
    return {MODEL_FILE: _kept(key, MODEL_FILE, convert)}


def _with_external_data(graph: Path, locate: Locate) -> dict[str, Path]:
    tensors = onnx.load(graph, load_external_data=False).graph.initializer
    names = {each.value for t in tensors for each in t.external_data if each.key == "location"}
    files = {MODEL_FILE: graph}
    for name in sorted(str(PurePosixPath(name)) for name in names):
        if "/" in name or (path := locate(name)) is None:
            raise UnsupportedEncoder(f"keeps weights in {name}, which isn't beside {MODEL_FILE}")
        files[name] = path
    if not names:
        return files
    # ONNX Runtime refuses data behind a link, and the hub's cache is all links.
    key = sha256(" ".join(map(file_checksum, files.values())).encode()).hexdigest()
    return {
        name: _kept(key, name, lambda path: shutil.copyfile(source, path))  # noqa: B023
        for name, source in files.items()
    }


def _kept(key: str, name: str, write: Callable[[Path], object]) -> Path:
    """Return a file in the cache, which `write` makes if it isn't there."""
    path = cache_folder() / f"encoder-{FORMAT}-{key[:16]}" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            write(Path(scratch, name))
            Path(scratch, name).replace(path)
    return path
