"""What the first values of a column of times settled, which then holds for the rest."""

from dataclasses import dataclass, field

from tigon_offline.data.reading.findings import Findings


@dataclass
class TimeGuesses:
    findings: Findings
    typical: float | None = None  # of the numbers, which tells their unit
    mostly_dates: bool | None = None  # rather than numbers
    order: str | None = None  # of day and month
    proofs: dict[str, str] = field(default_factory=dict)  # by order, a date that fits no other
