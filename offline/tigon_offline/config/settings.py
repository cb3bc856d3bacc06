"""What every table of settings shares: it is frozen, and it refuses a bad value in one line."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from tigon_models.errors import InputError


class Settings(BaseModel):
    """Messages name a setting by its dotted key."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    noun: ClassVar[str] = "setting"

    @classmethod
    def from_settings(cls, settings: Mapping[str, object]) -> Self:
        """Validate, or raise an InputError that names the first bad value."""
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            problem = error.errors()[0]
            cause = problem["msg"].removeprefix("Value error, ")
            if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
                cause = f"there is no such {cls.noun}"
            raise InputError(f"{cls._name([*map(str, problem['loc'])])}: {cause}") from None

    @staticmethod
    def _name(path: Sequence[str]) -> str:
        return ".".join(path) or "settings"


class Options(Settings):
    """Messages name an option by its flag."""

    noun: ClassVar[str] = "option"

    @staticmethod
    def _name(path: Sequence[str]) -> str:
        return f"--{path[0].replace('_', '-')}"
