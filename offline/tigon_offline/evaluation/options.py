"""What an evaluation is asked to measure."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, PositiveInt, ValidationError

from tigon_models.engines.base import DeviceName, EngineName
from tigon_models.errors import InputError
from tigon_models.query import Mode

Seen = Literal["kept", "removed"]


class EvaluationOptions(BaseModel):
    """Each field is a flag of `tigon evaluate`. An unset mode or beam is the model's default."""

    model_config = ConfigDict(frozen=True, extra="forbid")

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

    @classmethod
    def from_settings(cls, settings: dict[str, object]) -> Self:
        """Validate settings, failing in one line."""
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            problem = error.errors()[0]
            flag = str(problem["loc"][0]).replace("_", "-")
            unknown = problem["type"] == "extra_forbidden"
            cause = "there is no such option" if unknown else problem["msg"]
            raise InputError(f"--{flag}: {cause}") from None

    @property
    def seen_settings(self) -> tuple[Seen, ...]:
        return ("removed", "kept") if self.seen == "both" else (self.seen,)
