"""Regenerates the speed and scale table. Run it on an idle machine."""

import argparse
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.latency import measure_latency
from benchmarks.runs import print_table
from benchmarks.scale import measure_scale


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with beauty/")
    parser.add_argument("work", type=Path, help="where models are kept, and reused by a later run")
    parser.add_argument("--only", choices=["latency", "scale"])
    parser.add_argument("--items", type=int, default=1_000_000, help="of the largest simulated set")
    parser.add_argument("--steps", type=int, help="train that set so long, and not a whole epoch")
    parser.add_argument("--seconds", type=float, default=2, help="of each load test")
    options = parser.parse_args()
    rows = []
    with threadpool_limits(1):
        if options.only != "scale":
            rows += measure_latency(options.data, options.work, options.seconds)
        if options.only != "latency":
            rows += measure_scale(options.work, options.items, options.seconds, options.steps)
    print_table(["Measure", "Figures", "Ratio"], rows)


if __name__ == "__main__":
    main()
