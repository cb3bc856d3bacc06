"""Runs one-threaded NumPy and SciPy steps on several columns at once."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Column = TypeVar("Column")
Result = TypeVar("Result")


def side_by_side(step: Callable[[Column], Result], *columns: Column) -> list[Result]:
    with ThreadPoolExecutor(len(columns)) as pool:
        return list(pool.map(step, columns))
