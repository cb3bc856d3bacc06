"""What a registered item adds to a worker's resident memory."""

import argparse
from pathlib import Path

import psutil

from tests.support.processes import Service
from tests.support.rough_clients import ordinary_item
from tests.support.shop import register

WARM_UP, AT_ONCE = 1000, 100


def bytes_an_item(model_dir: Path, count: int) -> float:
    def resident_after(first: int, stop: int) -> int:
        for start in range(first, stop, AT_ONCE):
            register(service.client, *map(ordinary_item, range(start, start + AT_ONCE)))
        return psutil.Process(service.process.pid).memory_info().rss

    with Service(model_dir) as service:
        before = resident_after(0, WARM_UP)
        return (resident_after(WARM_UP, WARM_UP + count) - before) / count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model_dir", type=Path)
    parser.add_argument("--items", type=int, default=6000)
    options = parser.parse_args()
    print(f"{bytes_an_item(options.model_dir, options.items):,.0f} bytes an item")
