"""Kang and McAuley's Steam reviews."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from tigon_offline.data.public.records import (
    Event,
    Record,
    iter_records,
    path_text,
    price,
    reading,
    text,
)


class Steam:
    base_url = "https://cseweb.ucsd.edu/~wckang"
    terms = "Offered for research. Cite Kang and McAuley (2018)."
    published_core = 1
    files = ("steam_reviews.json.gz", "steam_games.json.gz")

    def __init__(self, user_stride: int) -> None:
        self.user_stride = user_stride

    def events(self, folder: Path) -> Iterator[Event]:
        with reading(path := folder / self.files[0]):
            for review in iter_records(path):
                day = datetime.fromisoformat(review["date"]).replace(tzinfo=UTC)
                yield review["username"], review["product_id"], 1000 * int(day.timestamp())

    def items(self, folder: Path) -> Iterator[Record]:
        with reading(path := folder / self.files[1]):
            for game in iter_records(path):
                yield {
                    "item_id": game.get("id"),  # a game without one has no reviews either
                    "title": text(game.get("title") or game.get("app_name")),
                    "brand": text(game.get("publisher")),
                    "categories": path_text(game.get("genres")),
                    "tags": path_text(game.get("tags")),
                    "specs": path_text(game.get("specs")),
                    "price": price(game.get("price")),
                }
