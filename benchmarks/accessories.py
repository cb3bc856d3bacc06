"""Counts the simulated shop's devices whose own accessory `/together` lists first, or in three."""

import argparse
from itertools import product
from pathlib import Path

from benchmarks.runs import print_table
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.query import Selection
from tigon_models.ranker import Ranker
from tigon_offline.data.simulation import BRANDS, HABITS, STYLES, product_id


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_dir", type=Path, help="the model that `tigon demo` trained")
    ranker = Ranker(ModelDirectory(parser.parse_args().model_dir).open())
    found: dict[str, list[list[bool]]] = {"of any brand": [], "of the device's brand": []}
    for habit, brand, style in product(HABITS, BRANDS, STYLES):
        answer = ranker.together([product_id(brand, style, habit.first)], Selection(k=3))
        for lists, brands in zip(found.values(), (BRANDS, [brand]), strict=True):
            own = {product_id(*each, habit.soon) for each in product(brands, STYLES)}
            lists.append([item.item_id in own for item in answer.items])
    rows = [
        [name, str(len(lists)), str(sum(each[0] for each in lists)), str(sum(map(any, lists)))]
        for name, lists in found.items()
    ]
    print_table(["Accessory", "devices", "listed first", "in the first three"], rows)


if __name__ == "__main__":
    main()
