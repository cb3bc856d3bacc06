"""Trains the benchmarks' models with `tigon train`, once each, and records what that cost."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a GPU host prints tables with torch and NumPy alone
    from tigon_models.ranker import Ranker


@dataclass(frozen=True)
class Run:
    directory: Path
    events: Path
    items: Path
    seconds: float
    cpu_seconds: float
    peak_bytes: int

    def ranker(self) -> "Ranker":
        from tigon_models.bundle.directory import ModelDirectory
        from tigon_models.ranker import Ranker

        return Ranker(ModelDirectory(self.directory).open())


def train_once(data: Path, out: Path, *options: str, **settings: object) -> Run:
    """`data` holds events and items. A setting's `__` stands for a dot."""
    events, items = (next(data.glob(f"{name}.*")) for name in ("events", "items"))
    assignments = [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]
    resume = [] if "--update" in options else ["--resume"]
    arguments = ["train", events, "--items", items, "--out", out, *resume, *options, *assignments]
    return Run(out, events, items, **run_once(out / "cost.json", *arguments))


def run_once(receipt: Path, *arguments: object) -> dict:
    """Return what a `tigon` command cost, from its receipt if it has run before."""
    if not receipt.exists():
        started = time.monotonic()
        command = [sys.executable, "-m", "tigon", *map(str, arguments)]
        process = subprocess.Popen(command, stdout=sys.stderr)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise SystemExit(f"{' '.join(command)} failed")
        cost = {
            "seconds": time.monotonic() - started,
            "cpu_seconds": usage.ru_utime + usage.ru_stime,
            "peak_bytes": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024),
        }
        receipt.write_text(json.dumps(cost))
    return json.loads(receipt.read_text())


def print_table(header: list[str], rows: list[list[str]]) -> None:
    lines = [header, ["---"] * len(header), *rows]
    print("\n".join(f"| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)
