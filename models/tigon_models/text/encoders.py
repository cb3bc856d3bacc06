"""Text encoders: an ONNX sentence encoder, and one that needs no download."""

import json
import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from tigon_models.arrays import Floats, unit_rows

HASHED_WIDTH = 256
MODEL_FILE, TOKENIZER_FILE, POOLING_FILE = "model.onnx", "tokenizer.json", "pooling.json"
TOKENS_PER_BATCH = 1024


class TextEncoder(Protocol):
    def encode(self, texts: Sequence[str]) -> Floats:
        """Embed texts, none of them empty, as vectors of length one: -> [texts, width]."""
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


class OnnxEncoder:
    """A transformer's token states, pooled by their mean or as the model's own settings say."""

    def __init__(self, files: Mapping[str, Path], *, max_tokens: int, threads: int) -> None:
        from tokenizers import Tokenizer

        from tigon_models.engines.sessions import open_session

        self._tokenizer = Tokenizer.from_file(str(files[TOKENIZER_FILE]))
        self._tokenizer.enable_truncation(max_tokens)
        self._tokenizer.no_padding()
        self._session = open_session(files[MODEL_FILE], device="cpu", threads=threads, arena=False)
        self._inputs = [node.name for node in self._session.get_inputs()]
        outputs = [node.name for node in self._session.get_outputs()]
        self._output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        self._takes_first_token = POOLING_FILE in files and bool(
            json.loads(files[POOLING_FILE].read_bytes()).get("pooling_mode_cls_token")
        )

    def encode(self, texts: Sequence[str]) -> Floats:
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
        }
        states: Floats = self._session.run([self._output], {n: inputs[n] for n in self._inputs})[0]
        if states.ndim == 2:
            return states
        if self._takes_first_token:
            return states[:, 0]
        return np.asarray((states * mask[:, :, None]).sum(axis=1) / lengths[:, None], np.float32)
