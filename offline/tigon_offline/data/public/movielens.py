"""GroupLens's MovieLens ratings. Every rating is an event, whatever its stars."""

import csv
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from tigon_offline.data.public.records import Event, Record, path_text, reading, text


class MovieLens:
    base_url = "https://files.grouplens.org/datasets/movielens"
    terms = (
        "For research; commercial use needs GroupLens's permission. Read the archive's README, "
        "and cite Harper and Konstan (2015)."
    )
    published_core = 1
    user_stride = 1

    def __init__(self, release: str) -> None:
        self.release = release
        self.files = (f"{release}.zip",)

    def events(self, folder: Path) -> Iterator[Event]:
        with reading(path := folder / self.files[0]):
            for user, movie, _, seconds in self._rows(path, "ratings"):
                yield user, movie, 1000 * int(seconds)

    def items(self, folder: Path) -> Iterator[Record]:
        with reading(path := folder / self.files[0]):
            for movie, title, genres in self._rows(path, "movies"):
                listed = [] if genres == "(no genres listed)" else genres.split("|")
                yield {"item_id": movie, "title": text(title), "categories": path_text(listed)}

    def _rows(self, path: Path, table: str) -> Iterator[list[str]]:
        with zipfile.ZipFile(path) as archive:
            folder = zipfile.Path(archive, f"{self.release}/")
            if (dat := folder / f"{table}.dat").exists():
                with dat.open(encoding="latin-1") as lines:
                    yield from (line.rstrip("\n").split("::") for line in lines)
            elif (table_csv := folder / f"{table}.csv").exists():
                with table_csv.open(encoding="utf-8", newline="") as lines:
                    yield from islice(csv.reader(lines), 1, None)
            else:
                raise ValueError(f"no {table} file")
