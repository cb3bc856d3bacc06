"""Time per stage of answering."""

from time import perf_counter

STAGES = ("prepare", "encode", "generate", "search", "rank")


class Stopwatch:
    def __init__(self, timings: dict[str, float]) -> None:
        self._timings = timings
        self._last = perf_counter()

    def lap(self, stage: str) -> None:
        """Add the time since the last lap to a stage."""
        now = perf_counter()
        self._timings[stage] = self._timings.get(stage, 0.0) + now - self._last
        self._last = now

    def move(self, stage: str, seconds: float) -> None:
        """Give a stage some of the time since the last lap."""
        self._timings[stage] = self._timings.get(stage, 0.0) + seconds
        self._last += seconds
