"""What an evaluation is asked to measure."""

from typing import Literal

from pydantic import PositiveInt

from tigon_models.engines.base import DeviceName, EngineName
from tigon_models.query import Mode
from tigon_offline.config.settings import Options

Seen = Literal["kept", "removed"]


class EvaluationOptions(Options):
    """Each field is a flag of `tigon evaluate`. An unset mode or beam is the model's default."""

    replay: bool = False
    mode: Mode | None = None
    beam: PositiveInt | None = None
    now: Literal["unknown", "given"] = "unknown"
    seen: Seen | Literal["both"] = "both"
    max_targets: PositiveInt | None = None
    baselines: bool = True
    analyses: bool = False
    analysis_targets: PositiveInt = 1000
    category_column: str | None = None
    engine: EngineName = "auto"
    device: DeviceName = "auto"
    threads: PositiveInt = 1

    @property
    def names_protocol(self) -> bool:
        """Whether any option was given that says how the targets are to be asked for."""
        return self.replay or self.analyses or bool(self.model_fields_set & {"now", "seen"})

    @property
    def seen_settings(self) -> tuple[Seen, ...]:
        return ("removed", "kept") if self.seen == "both" else (self.seen,)
