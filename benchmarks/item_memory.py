"""What a registered item adds to a worker's resident memory."""

import argparse
from pathlib import Path

import psutil

from tests.support.processes import Service
from tests.support.rough_clients import ordinary_item
from tests.support.shop import register

WARM_UP, AT_ONCE = 1000, 100


def bytes_an_item(model_dir: Path, count: int) -> float:
    """From the first third's lowest reading to the last's: the encoder's scratch comes and goes."""
    readings = []
    with Service(model_dir) as service:
        for start in range(0, WARM_UP + count, AT_ONCE):
            register(service.client, *map(ordinary_item, range(start, start + AT_ONCE)))
            if start + AT_ONCE >= WARM_UP:
                readings.append((psutil.Process(service.process.pid).memory_info().rss, start))
    third = len(readings) // 3
    (before, first), (after, last) = min(readings[:third]), min(readings[-third:])
    return (after - before) / (last - first)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_dir", type=Path)
    parser.add_argument("--items", type=int, default=12_000)
    options = parser.parse_args()
    print(f"{bytes_an_item(options.model_dir, options.items):,.0f} bytes an item")
