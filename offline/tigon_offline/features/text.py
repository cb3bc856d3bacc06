"""Each item's embedding: given, or made from its text."""

from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.attributes import item_text
from tigon_models.bundle.files import file_checksum
from tigon_models.bundle.manifest import EmbeddingSource
from tigon_models.errors import InputError
from tigon_models.text.encoders import HASHED_WIDTH, HashedEncoder, OnnxEncoder, TextEncoder
from tigon_offline.config.schema import TextConfig
from tigon_offline.data.dataset import Catalogue
from tigon_offline.features.cache import EmbeddingCache
from tigon_offline.features.encoder_files import REMEDY, find_encoder_files
from tigon_offline.runtime.progress import Advance, Reporter
from tigon_offline.runtime.time_budget import within

TEXTS_PER_BLOCK = 256
BLANK_WIDTH = 64  # room for the tokenizer to place items by their neighbours alone


@dataclass(frozen=True)
class Embeddings:
    vectors: Floats  # [items, width]; zeros for an item without text
    source: EmbeddingSource
    encoder_files: dict[str, Path] = field(default_factory=dict)


def blank_embeddings(items: int) -> Embeddings:
    source = EmbeddingSource(kind="none", name="none", fingerprint="none", width=BLANK_WIDTH)
    return Embeddings(np.zeros((items, BLANK_WIDTH), dtype=np.float32), source)


def embed_catalogue(
    catalogue: Catalogue,
    config: TextConfig,
    threads: int,
    reporter: Reporter,
    seconds: float | None = None,
) -> Embeddings:
    """Raises OutOfTime once it is clear that the encoder needs more than `seconds`."""
    if catalogue.embeddings is not None:
        width = catalogue.embeddings.shape[1]
        source = EmbeddingSource(
            kind="given", name="given", fingerprint=f"given-{width}", width=width
        )
        return Embeddings(catalogue.embeddings, source)
    columns = catalogue.text_columns
    rows_by_text = defaultdict(list)
    for row, attributes in enumerate(catalogue.iter_attributes()):
        if text := item_text(attributes, columns):
            rows_by_text[text].append(row)
    if not rows_by_text:
        return blank_embeddings(len(catalogue))

    encoder: TextEncoder
    if config.encoder == "hashed":
        files, encoder, identity, width = {}, HashedEncoder(), "hashed", HASHED_WIDTH
    else:
        files = find_encoder_files(config.encoder)
        try:
            encoder = OnnxEncoder(files, max_tokens=config.max_tokens, threads=threads)
            width = encoder.encode(["width"]).shape[1]
        except ImportError:
            raise
        except Exception as error:  # neither library has a base class for its errors
            cause = " ".join(str(error).split())
            raise InputError(f"the encoder {config.encoder} fails ({cause}): {REMEDY}") from error
        identity = _digest(*map(file_checksum, files.values()), str(config.max_tokens))

    vectors = np.zeros((len(catalogue), width), dtype=np.float32)
    with reporter.stage("Embedding text") as advance:
        if files:
            _embed_through_cache(encoder, identity, rows_by_text, vectors, within(seconds, advance))
        else:
            for text, rows in rows_by_text.items():
                vectors[rows] = encoder.encode([text])
    source = EmbeddingSource(
        kind="onnx" if files else "hashed",
        name=config.encoder,
        fingerprint=_digest(identity, *columns),
        width=width,
        text_columns=columns,
        max_tokens=config.max_tokens,
    )
    return Embeddings(vectors, source, files)


def _digest(*parts: str) -> str:
    return sha256("\0".join(parts).encode()).hexdigest()[:16]


def _embed_through_cache(
    encoder: TextEncoder,
    identity: str,
    rows_by_text: dict[str, list[int]],
    vectors: Floats,
    advance: Advance,
) -> None:
    with closing(EmbeddingCache(identity)) as cache:
        missing = []
        for text, rows in rows_by_text.items():
            if (vector := cache.get(text)) is None:
                missing.append(text)
            else:
                vectors[rows] = vector
        missing.sort(key=len)
        for start in range(0, len(missing), TEXTS_PER_BLOCK):
            texts = missing[start : start + TEXTS_PER_BLOCK]
            cache.put(texts, block := encoder.encode(texts))
            for text, vector in zip(texts, block, strict=True):
                vectors[rows_by_text[text]] = vector
            advance((start + len(texts)) / len(missing))
