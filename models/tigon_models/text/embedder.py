"""Embeds new items the way that a model's training catalogue was embedded."""

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from weakref import WeakValueDictionary

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.bundle.manifest import EmbeddingSource
from tigon_models.errors import RequestError
from tigon_models.text.encoders import HashedEncoder, OnnxEncoder, TextEncoder, WithHashed
from tigon_models.text.sentence import sentence, text_values

ENCODER_FOLDER = "encoder"

# Successive versions of a model mostly use one encoder, which is large and slow to load.
_loaded: WeakValueDictionary[str, TextEncoder] = WeakValueDictionary()
_loading = threading.Lock()


class ItemEmbedder:
    def __init__(self, source: EmbeddingSource, folder: Path) -> None:
        self._source = source
        self._files = {path.name: path for path in folder.glob("*")}
        self._encoder: TextEncoder | None = None
        self.fingerprint = source.fingerprint
        self.width = source.width
        self.takes_vectors = source.kind == "given"

    def load(self) -> TextEncoder:
        with _loading:
            self._encoder = _loaded.get(self.fingerprint)
            if self._encoder is None:
                self._encoder = _loaded[self.fingerprint] = self._open()
            return self._encoder

    def _open(self) -> TextEncoder:
        if self._source.kind != "onnx":
            return HashedEncoder()
        encoder = OnnxEncoder(self._files, max_tokens=self._source.max_tokens, threads=1)
        return WithHashed(encoder) if self._source.with_hashed else encoder

    def text(self, attributes: Mapping[str, object]) -> str:
        return sentence(self._values(attributes), column_names=self._source.column_names)

    def coverage(self, attributes: Mapping[str, object]) -> float:
        """Return the share of an item's text that the encoder can read."""
        text = " ".join(self._values(attributes).values())
        return 1.0 if text.isascii() else self.load().coverage(text)

    def _values(self, attributes: Mapping[str, object]) -> dict[str, str]:
        source = self._source
        return text_values(attributes, source.text_columns, strips_html=source.strips_html)

    def embed(self, items: Sequence[Mapping[str, object]]) -> Floats:
        """Embed each item's text. As in training, an item without text gets zeros."""
        texts = [self.text(attributes) for attributes in items]
        embeddings = np.zeros((len(items), self.width), dtype=np.float32)
        if rows := [row for row, text in enumerate(texts) if text]:
            embeddings[rows] = self.load().encode([texts[row] for row in rows])
        return embeddings

    def check_vector(self, values: Sequence[float] | Floats) -> Floats:
        """Return a given embedding as it is stored, or say why it can't be used."""
        if not self.takes_vectors:
            raise RequestError("embedding: this model was not trained on given vectors; omit it")
        with np.errstate(over="ignore"):
            vector = np.asarray(values, dtype=np.float32)
            length = np.linalg.norm(vector)
        if vector.shape != (self.width,):
            raise RequestError(f"embedding: must have {self.width} numbers, not {vector.size}")
        if not np.isfinite(length):
            raise RequestError("embedding: must hold finite numbers that fit 32-bit floats")
        if length == 0:
            raise RequestError("embedding: must not be zero")
        return vector
