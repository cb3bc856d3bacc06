"""Embeddings on disk, by encoder and text, so that a second run embeds only what changed."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import blake2b
from pathlib import Path

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.errors import InputError

FORMAT = 1


def cache_folder() -> Path:
    if chosen := os.environ.get("TIGON_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tigon"


def _key(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=16).digest()


class EmbeddingCache:
    def __init__(self, fingerprint: str) -> None:
        self._path = path = cache_folder() / f"embeddings-{FORMAT}-{fingerprint}.sqlite"
        with self._naming_faults():
            path.parent.mkdir(parents=True, exist_ok=True)
            self._database = sqlite3.connect(path, timeout=60)
            self._database.execute(
                "CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, vector BLOB)"
            )

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise InputError(
                f"the embedding cache {self._path} can't be used ({error}): "
                "delete it, or set TIGON_CACHE to a writable folder"
            ) from error

    def get(self, text: str) -> Floats | None:
        query = "SELECT vector FROM embeddings WHERE key = ?"
        with self._naming_faults():
            row = self._database.execute(query, [_key(text)]).fetchone()
        return None if row is None else np.frombuffer(row[0], dtype=np.float32)

    def put(self, texts: Sequence[str], vectors: Floats) -> None:
        rows = zip(map(_key, texts), map(np.ndarray.tobytes, vectors), strict=True)
        with self._naming_faults(), self._database:
            self._database.executemany("INSERT OR REPLACE INTO embeddings VALUES (?, ?)", rows)

    def close(self) -> None:
        self._database.close()
