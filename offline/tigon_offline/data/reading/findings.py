"""What a reader left out or decided, kept so that nothing happens silently."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tigon_models.errors import InputError
from tigon_offline.data.reading.roles.names import Role

PLACES_SHOWN = 5


def count_of(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@dataclass(frozen=True)
class Skipped:
    """The rows of one file that were left out for one reason."""

    source: str
    reason: str
    count: int
    unit: str  # "line" in a text file, otherwise "row"
    lines: list[int]  # the first few, counted from 1

    def __str__(self) -> str:
        more = ", …" if self.count > len(self.lines) else ""
        places = f"{self.unit}{'s' if self.count > 1 else ''} {', '.join(map(str, self.lines))}"
        return f"{count_of(self.count, 'row')}: {self.reason} ({self.source}, {places}{more})"


@dataclass
class Findings:
    skipped: list[Skipped] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # the user may want to act on these
    notes: list[str] = field(default_factory=list)  # these only say how something was read
    decisions: list[str] = field(default_factory=list)  # guesses that change what was read

    def extend(self, other: "Findings") -> None:
        for name, entries in vars(other).items():
            getattr(self, name).extend(entries)

    def decide(self, source: str, decision: str, option: str) -> None:
        """Record a guess, with the option that overrides it."""
        self.decisions.append(f"{source}: {decision} ({option})")


@contextmanager
def optional(role: Role, given: str | None, findings: Findings) -> Iterator[None]:
    """Turn a column's InputError into a warning, unless the user named the column."""
    try:
        yield
    except InputError as error:
        if given is not None:
            raise
        findings.warnings.append(f"{error}; so the log is read without its {role.meaning}s")
