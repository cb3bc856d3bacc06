"""Times an epoch of training on two free cores, and with one taken. Run it on an idle machine."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.runs import print_table, train_once

SETTINGS = {"training__epochs": 1, "text__encoder": "hashed", "ranking__examples": 2000}
SPIN = "import time\nuntil = time.monotonic() + 1800\nwhile time.monotonic() < until: pass"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="a folder with events and items")
    log = parser.parse_args().log
    os.sched_setaffinity(0, cores := sorted(os.sched_getaffinity(0))[:2])

    def seconds() -> list[float]:
        with tempfile.TemporaryDirectory() as folder:
            run = train_once(log, Path(folder), **SETTINGS)
            return [run.ranker().bundle.document("training")["training"]["seconds"], run.seconds]

    free = seconds()
    with subprocess.Popen([sys.executable, "-c", SPIN]) as other:
        try:
            os.sched_setaffinity(other.pid, cores[:1])
            taken = seconds()
        finally:
            other.kill()
    figures = zip(("The network's epoch", "The whole run"), free, taken, strict=True)
    rows = [[name, f"{a:.1f} s", f"{b:.1f} s", f"{b / a:.2f}x"] for name, a, b in figures]
    print_table(["", "Two free cores", "One taken", "Ratio"], rows)


if __name__ == "__main__":
    main()
