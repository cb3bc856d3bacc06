from tigon_models.arrays import Ints, Mask

class Eligible:
    def __init__(
        self, mask: Mask, warm_count: int = 0, counts: tuple[int, int] | None = None
    ) -> None:
        """The mask is never changed. `counts` spares it a call of `count_rows`."""
    @property
    def warm(self) -> int:
        """How many warm rows are eligible."""
    @property
    def cold(self) -> int: ...
    @property
    def is_listed(self) -> bool:
        """Whether `keep_only` has named the rows."""
    def __len__(self) -> int:
        """The number of rows in the catalogue."""
    def __contains__(self, row: int, /) -> bool: ...
    def __getitem__(self, rows: Ints, /) -> Mask:
        """A number that is no row, such as NO_ROW, is not eligible."""
    def exclude(self, rows: Ints) -> None: ...
    def exclude_cold(self) -> None: ...
    def keep_only(self, rows: Ints) -> None: ...
    def keep(self, mask: Mask) -> None: ...
    def mask(self) -> Mask: ...
    def rows(self) -> Ints: ...
    def newest(self, count: int) -> Ints:
        """Return the last cold rows, last first."""

def count_rows(mask: Mask, warm_count: int) -> tuple[int, int]:
    """Return how many warm rows a mask marks, and how many cold ones."""
