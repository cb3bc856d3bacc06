"""Each item's embedding: given, or made from its text."""

from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.bundle.files import file_checksum
from tigon_models.bundle.manifest import EmbeddingSource
from tigon_models.errors import InputError
from tigon_models.text.encoders import (
    HASHED_WIDTH,
    HashedEncoder,
    OnnxEncoder,
    TextEncoder,
    WithHashed,
)
from tigon_models.text.sentence import sentence, text_values
from tigon_offline.config.schema import TextConfig
from tigon_offline.data.dataset import Catalogue
from tigon_offline.features.cache import EmbeddingCache
from tigon_offline.features.encoders.choice import choose_encoder
from tigon_offline.features.encoders.files import find_encoder_files
from tigon_offline.features.encoders.hub import REMEDY
from tigon_offline.runtime.progress import Advance, Reporter
from tigon_offline.runtime.time_budget import within

TEXTS_PER_BLOCK = 256
SAMPLED_TEXTS = 2000  # to see what the encoder can read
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
    values = [text_values(attributes, columns) for attributes in catalogue.iter_attributes()]
    if not any(values):
        return blank_embeddings(len(catalogue))
    if config.encoder != "hashed":
        sample = values[:: len(values) // SAMPLED_TEXTS + 1]
        config = choose_encoder(config, [" ".join(each.values()) for each in sample], reporter)
    rows_by_text = defaultdict(list)
    for row, each in enumerate(values):
        if each:
            rows_by_text[sentence(each, column_names=config.column_names)].append(row)

    encoder: TextEncoder
    if config.encoder == "hashed":
        files, encoder, identity, width = {}, HashedEncoder(), "hashed", HASHED_WIDTH
    else:
        files = find_encoder_files(config)
        try:
            encoder = OnnxEncoder(files, max_tokens=config.max_tokens, threads=threads)
            encoder = WithHashed(encoder) if config.with_hashed else encoder
            width = encoder.encode(["width"]).shape[1]
        except ImportError:
            raise
        except Exception as error:  # neither library has a base class for its errors
            cause = " ".join(str(error).split())
            raise InputError(f"the encoder {config.encoder} fails ({cause}): {REMEDY}") from error
        identity = _digest(*map(file_checksum, files.values()), str(config.max_tokens))
        identity += "-with-hashed" * config.with_hashed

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
        fingerprint=_digest(identity, f"no HTML, names {config.column_names}", *columns),
        width=width,
        text_columns=columns,
        max_tokens=config.max_tokens,
        column_names=config.column_names,
        with_hashed=config.with_hashed,
        strips_html=True,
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
