"""FAISS in a process of its own. Beside PyTorch on macOS, it crashes over their two OpenMPs."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Floats, Ints
from tigon_models.errors import DeviceError
from tigon_models.search.approximate import ApproximateIndex

_isolating = ContextVar("isolating", default=False)


class IsolatedIndex:
    """Passes calls to an `ApproximateIndex` in a child process, which ends when this is dropped."""

    def __init__(self, threads: int = 1) -> None:
        # Not `multiprocessing`, whose child would import the caller's script, and so PyTorch.
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ
            | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": str(threads)},
        )
        self._lock = threading.Lock()
        weakref.finalize(self, _end, self._child)

    def call(self, method: str, *arguments: object, **options: object) -> Any:
        child = self._child
        assert child.stdin and child.stdout
        with self._lock:
            try:
                pickle.dump((method, arguments, options), child.stdin, protocol=5)
                child.stdin.flush()
                return pickle.load(child.stdout)
            except (EOFError, BrokenPipeError, pickle.UnpicklingError) as error:
                raise DeviceError(
                    f"FAISS's process ended with status {child.wait()}, perhaps out of memory"
                ) from error

    def shortlist(self, query: Floats, count: int, *, effort: int = 1) -> Ints:
        rows: Ints = self.call("shortlist", query, count, effort=effort)
        return rows


def build_index(
    vectors: Floats, sample_queries: Floats, *, gpu: bool, threads: int
) -> NDArray[np.uint8]:
    """Return an `ApproximateIndex` as a bundle stores it."""
    index = IsolatedIndex(threads)
    index.call("build", vectors, sample_queries, gpu=gpu)
    return np.asarray(index.call("to_array"))


@contextmanager
def isolating_faiss() -> Iterator[None]:
    """Bundles opened in this block keep their indexes in child processes."""
    token = _isolating.set(True)
    try:
        yield
    finally:
        _isolating.reset(token)


def open_index(stored: NDArray[np.uint8]) -> ApproximateIndex | IsolatedIndex:
    if not _isolating.get():
        return ApproximateIndex.from_array(stored)
    index = IsolatedIndex()
    index.call("from_array", stored)
    return index


def _end(child: "subprocess.Popen[bytes]") -> None:
    with suppress(BrokenPipeError), child:
        child.kill()


def _answer_calls() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever FAISS prints is no answer
    index: object = ApproximateIndex
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        method, arguments, options = pickle.load(sys.stdin.buffer)
        answer = getattr(index, method)(*arguments, **options)
        if isinstance(answer, ApproximateIndex):
            index, answer = answer, None
        pickle.dump(answer, answers, protocol=5)
        answers.flush()


if __name__ == "__main__":
    _answer_calls()
