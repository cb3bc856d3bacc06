"""The McAuley Lab's Amazon reviews, of 2014 and of 2023."""

import csv
import gzip
from collections.abc import Iterator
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


class Amazon2014:
    base_url = "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles"
    terms = "Offered for research. Cite McAuley et al. (2015) and He and McAuley (2016)."
    published_core = 5
    user_stride = 1

    def __init__(self, category: str) -> None:
        self.files = (f"reviews_{category}_5.json.gz", f"meta_{category}.json.gz")

    def events(self, folder: Path) -> Iterator[Event]:
        with reading(path := folder / self.files[0]):
            for review in iter_records(path):
                yield review["reviewerID"], review["asin"], 1000 * int(review["unixReviewTime"])

    def items(self, folder: Path) -> Iterator[Record]:
        with reading(path := folder / self.files[1]):
            for product in iter_records(path):
                yield {
                    "item_id": product["asin"],
                    "title": text(product.get("title")),
                    "brand": text(product.get("brand")),
                    "categories": path_text((product.get("categories") or [[]])[0]),
                    "price": price(product.get("price")),
                }


class Amazon2023:
    base_url = "https://mcauleylab.ucsd.edu/public_datasets/data/amazon_2023"
    terms = "Offered for research. Cite Hou, Li, He, Yan, Chen and McAuley (2024)."
    published_core = 5
    user_stride = 1

    def __init__(self, category: str) -> None:
        self.files = (
            f"benchmark/5core/rating_only/{category}.csv.gz",
            f"raw/meta_categories/meta_{category}.jsonl.gz",
        )

    def events(self, folder: Path) -> Iterator[Event]:
        path = folder / Path(self.files[0]).name
        with reading(path), gzip.open(path, "rt", encoding="utf-8", newline="") as lines:
            for rating in csv.DictReader(lines):
                yield rating["user_id"], rating["parent_asin"], int(rating["timestamp"])

    def items(self, folder: Path) -> Iterator[Record]:
        with reading(path := folder / Path(self.files[1]).name):
            for product in iter_records(path):
                yield {
                    "item_id": product["parent_asin"],
                    "title": text(product.get("title")),
                    "brand": text(product.get("store")),
                    "categories": path_text(product.get("categories")),
                    "price": price(product.get("price")),
                }
