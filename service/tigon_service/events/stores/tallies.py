"""Named tables of sums, kept beside the events so that an event and its credit are one write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

TALLIES_FORMAT = 1
MAX_FIELDS = 2_000  # in a table whose fields are named by requests
MAX_SAMPLE = 100_000  # hashes of the users of an experiment of format 1
# Users are hashed into buckets, and an experiment keeps sums for each arm's buckets: its cells.
BUCKETS = 1024  # a multiple of the store's partitions, so a bucket's events go to one of them
HASH_BITS = 48  # a Redis score holds them exactly
WRITER_SECONDS = 7 * 86_400  # how long a writer's last batch is remembered


class Increment(NamedTuple):
    table: str
    field: str
    amount: float
    overflow: str = ""  # if given, takes the amount in place of a new field past MAX_FIELDS


# By an event's place in its call: what it adds, if it is new.
Credits = Mapping[int, Sequence[Increment]]


class Exposure(NamedTuple):
    """That a user was served a list in an experiment."""

    experiment: str
    arm: int  # 0 for the control, 1 for the variant
    user_hash: int


@dataclass(frozen=True, slots=True)
class TallyBatch:
    """Applied once, however often it is sent. A writer numbers its batches upwards."""

    writer: str
    number: int
    increments: Sequence[Increment]
    exposures: Sequence[Exposure]
    levels: Mapping[str, int] = field(default_factory=dict)  # the least, for a restored sample


class UserSample(NamedTuple):
    """An experiment's users whose hashes start with `level` zero bits: at first, all of them.

    The level rises whenever the sample outgrows MAX_SAMPLE, as in Wegman's adaptive sampling.
    """

    control: int = 0
    variant: int = 0
    level: int = 0


class Tallies(Protocol):
    """A table lasts for the events' retention after its last write."""

    def add(self, batch: TallyBatch) -> None: ...

    def read(self, tables: Sequence[str]) -> list[dict[str, float]]:
        """Return each table's sums by field. An unknown table has none."""

    def sample(self, experiment: str) -> UserSample: ...

    def experiments(self) -> list[str]:
        """Return the experiments that have served a user."""

    def exposures(self, experiment: str) -> list[Exposure]:
        """Return the users of an experiment's sample."""
