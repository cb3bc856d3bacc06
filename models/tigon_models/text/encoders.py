"""Text encoders: an ONNX sentence encoder, and one that needs no download."""

import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from safetensors.numpy import load_file

from tigon_models.arrays import Floats, unit_rows
from tigon_models.text.coverage import coverage
from tigon_models.text.pipeline import DENSE_FILE, Pipeline

HASHED_WIDTH = 256
MODEL_FILE, TOKENIZER_FILE = "model.onnx", "tokenizer.json"
TOKENS_PER_BATCH = 1024


class TextEncoder(Protocol):
    def encode(self, texts: Sequence[str]) -> Floats:
        """Embed texts, none of them empty, as vectors of length one: -> [texts, width]."""
        ...

    def coverage(self, text: str) -> float:
        """Return the share of a text's letters that the encoder can read."""
        ...


class HashedEncoder:
    """Words and their character trigrams, hashed into signed buckets."""

    def encode(self, texts: Sequence[str]) -> Floats:
        vectors = np.zeros((len(texts), HASHED_WIDTH), dtype=np.float32)
        for vector, text in zip(vectors, texts, strict=True):
            words = [f"<{word}>" for word in re.findall(r"\w+", text.casefold())]
            trigrams = [word[start : start + 3] for word in words for start in range(len(word) - 2)]
            hashes = np.array([zlib.crc32(gram.encode()) for gram in words + trigrams], np.int64)
            np.add.at(vector, hashes % HASHED_WIDTH, (hashes >> 31) * 2 - 1)
        return unit_rows(vectors)

    def coverage(self, text: str) -> float:
        return 1.0


class WithHashed:
    """An encoder's vector and the hashed words, side by side and of equal weight."""

    def __init__(self, encoder: TextEncoder) -> None:
        self._encoder = encoder

    def encode(self, texts: Sequence[str]) -> Floats:
        return unit_rows(np.hstack([self._encoder.encode(texts), HashedEncoder().encode(texts)]))

    def coverage(self, text: str) -> float:
        return self._encoder.coverage(text)


class OnnxEncoder:
    """A transformer's token states, pooled and transformed as its pipeline says."""

    def __init__(self, files: Mapping[str, Path], *, max_tokens: int, threads: int) -> None:
        from tokenizers import Tokenizer

        from tigon_models.engines.sessions import open_session

        self._tokenizer = Tokenizer.from_file(str(files[TOKENIZER_FILE]))
        self._pipeline = Pipeline.read(files)
        self._weights = load_file(files[DENSE_FILE]) if DENSE_FILE in files else {}
        self._tokenizer.enable_truncation(self._pipeline.max_tokens or max_tokens)
        self._tokenizer.no_padding()
        self._session = open_session(files[MODEL_FILE], device="cpu", threads=threads, arena=False)
        self._inputs = [node.name for node in self._session.get_inputs()]
        outputs = [node.name for node in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]

    def coverage(self, text: str) -> float:
        return coverage(self._tokenizer, [text])

    def encode(self, texts: Sequence[str]) -> Floats:
        texts = [self._pipeline.prefix + text for text in texts]
        if self._pipeline.lower_case:
            texts = [text.lower() for text in texts]
        tokens = [self._tokenizer.encode(text).ids for text in texts]
        order = sorted(range(len(texts)), key=lambda text: -len(tokens[text]))
        pooled = []
        start = 0
        while start < len(order):
            stop = start + max(1, TOKENS_PER_BATCH // max(1, len(tokens[order[start]])))
            pooled.append(self._pool([tokens[text] for text in order[start:stop]]))
            start = stop
        return unit_rows(np.concatenate(pooled)[np.argsort(order)])

    def _pool(self, tokens: list[list[int]]) -> Floats:
        lengths = np.array([len(ids) for ids in tokens])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(mask.shape, dtype=np.int64)
        ids[mask] = np.concatenate(tokens)
        inputs = {
            "input_ids": ids,
            "attention_mask": mask.astype(np.int64),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.tile(np.arange(mask.shape[1]), (len(mask), 1)),
        }
        states: Floats = self._session.run([self._output], {n: inputs[n] for n in self._inputs})[0]
        if self._output == "sentence_embedding":  # the graph holds the whole pipeline
            return states
        pooled = states if states.ndim == 2 else self._pipeline.pool(states, mask)
        return self._pipeline.apply_layers(pooled, self._weights)
