"""Long native work, such as embedding text, that must not take a core from requests."""

import os
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

NICENESS = 10


def at_low_priority(work: Callable[[], T]) -> T:
    """Wait for work that holds no lock of ranking's, and starts no thread that outlives it.

    It gets a thread of its own, since a thread can't raise its priority again.
    """
    with ThreadPoolExecutor(1, "background", initializer=_lower_priority) as thread:
        return thread.submit(work).result()


def _lower_priority() -> None:
    if sys.platform == "linux":  # elsewhere a priority is the whole process's
        os.nice(NICENESS)
