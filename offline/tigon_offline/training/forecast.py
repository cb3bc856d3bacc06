"""Tells someone who trains a paper's full network on a CPU how long that takes."""

from tigon_models.timestamps import DAY, HOUR, MINUTE
from tigon_offline.config.schema import Config
from tigon_offline.runtime.progress import Advance, Reporter
from tigon_offline.runtime.time_budget import SETTLING_SECONDS, forecasting


def with_size_advice(advance: Advance, config: Config, device: str, reporter: Reporter) -> Advance:
    if config.recipe == "tigon" or config.size != "paper" or device != "cpu":
        return advance
    advice = "The paper's size is meant for a GPU; `--size small` converges on a CPU."
    if config.max_minutes is not None:  # the schedule will take just that long
        reporter.say(advice)
        return advance
    said = False

    def say(seconds: float) -> None:
        nonlocal said
        if not said:
            reporter.say(f"At this pace, training takes about {_duration(seconds)}. {advice}")
        said = True

    return forecasting(advance, say, SETTLING_SECONDS)


def _duration(seconds: float) -> str:
    units = ("days", DAY), ("hours", HOUR), ("minutes", MINUTE)
    name, length = next((unit for unit in units if seconds >= 2 * unit[1]), ("seconds", 1))
    return f"{seconds / length:.0f} {name}"
