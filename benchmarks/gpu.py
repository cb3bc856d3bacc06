"""Checks a GPU host that has no network: the parity suite, the engines, and training `liger`.

Training stops after --minutes. Repeat the command, with `--only training`, to continue it.
The first two parts need only torch and NumPy, with PYTHONPATH=models:offline.
"""

import argparse
import json
import os
import subprocess
import sys
import unittest
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import torch

from benchmarks.engines import time_engines
from benchmarks.runs import print_table
from tigon_models.engines.pytorch import torch_device
from tigon_models.errors import DeviceError

PARTS = ("parity", "engines", "training")
LIBRARIES = ("torch", "onnxruntime", "onnxruntime-gpu", "transformers")
SIMULATED_ITEMS, SIMULATED_EVENTS = 12_000, 200_000  # about Beauty's
CHECKPOINT_SECONDS = 20


def describe_host(device: str) -> str:
    hardware = torch.cuda.get_device_name() if device == "cuda" else "No GPU"
    versions = [f"{name} {each.version}" for name in LIBRARIES for each in distributions(name=name)]
    return ", ".join([hardware, f"{os.cpu_count()} host cores", *versions])


def check_parity() -> bool:
    rows, passed = [], True
    for suite in unittest.defaultTestLoader.loadTestsFromName("tests.models.engines.test_parity"):
        name, count = type(next(iter(suite))).__name__, suite.countTestCases()
        suite.run(result := unittest.TestResult())
        for _, trace in [*result.errors, *result.failures]:
            print(trace, file=sys.stderr)
        if result.skipped:
            outcome = f"skipped: {result.skipped[0][1]}"
        else:
            outcome = "passed" if result.wasSuccessful() else "FAILED"
        rows.append([name, str(count), outcome])
        passed &= result.wasSuccessful()
    print_table(["Parity with eager PyTorch on the CPU", "Tests", "Result"], rows)
    return passed


def training_state(model: Path) -> tuple[dict[str, Any] | None, bool]:
    """Return the trainer's last saved state, and whether the model is finished."""
    from safetensors.numpy import load_file

    from tigon_models.bundle.directory import ModelDirectory

    if (directory := ModelDirectory(model)).has_current():
        return directory.open().document("training")["training"], True
    if (path := model / ".checkpoint" / "training.safetensors").exists():
        return json.loads(load_file(path)["header"].tobytes())["values"], False
    return None, False


def train_part(options: argparse.Namespace, device: str) -> bool:
    from benchmarks.simulated import write_simulated

    data, model = options.data or options.work / "simulated", options.work / "model"
    if not options.data and not (data / "items.parquet").exists():
        write_simulated(data, SIMULATED_ITEMS, SIMULATED_EVENTS)
    events, items = (next(data.glob(f"{name}.*")) for name in ("events", "items"))
    before, finished = training_state(model)
    if not finished:
        settings = [
            *(f"text.encoder={options.encoder}", "split.last_events=20"),
            *(f"training.checkpoint_seconds={CHECKPOINT_SECONDS}", *options.set),
        ]
        command = [
            *(sys.executable, "-m", "tigon", "train", events, "--items", items, "--out", model),
            *("--recipe=liger", "--split=leave-one-out", f"--device={device}", "--resume"),
            *(f"--set={setting}" for setting in settings),
        ]
        with subprocess.Popen(command, stdout=sys.stderr) as process:
            try:
                if process.wait(60 * options.minutes):
                    return False
            except subprocess.TimeoutExpired:
                process.kill()  # a checkpoint is whole at every moment
    state, finished = training_state(model)
    if state is None or (state == before and not finished):
        print("This part ended before it saved a step: give it more --minutes.")
        return False
    checks = [point["validation"] for point in state["curves"] if "validation" in point]
    row = {
        f"`liger` on {device}": data.name,
        "Steps": f"{state['step']:,}",
        "Minutes": f"{state['seconds'] / 60:.1f}",
        "Examples a second": f"{state['examples'] / state['seconds']:,.0f}",
        "Best validation score": f"{max(checks):.4f}" if checks else "no check yet",
    }
    print_table(list(row), [list(row.values())])
    evaluate = f"tigon evaluate {model} {events} --items {items}"
    print(f"Finished. Score it with: {evaluate}" if finished else "Repeat the command to continue.")
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 16, 64, 256])
    parser.add_argument("--seconds", type=float, default=0.3, help="for each engine's figure")
    parser.add_argument("--work", type=Path, help="where training keeps its model between parts")
    parser.add_argument("--data", type=Path, help="a folder with events and items; else simulated")
    parser.add_argument("--encoder", default="hashed", help="a text encoder's folder")
    parser.add_argument("--minutes", type=float, default=7, help="of training in this part")
    parser.add_argument("--set", action="append", default=[], help="as for `tigon train`")
    options = parser.parse_args()
    if "training" in options.only and not options.work:
        parser.error("training needs --work")
    try:
        device = torch_device(options.device)
    except DeviceError as error:
        parser.error(f"{error}; rehearse with --device cpu")
    torch.set_num_threads(1)
    print(describe_host(device), end="\n\n", flush=True)
    passed = "parity" not in options.only or check_parity()
    if "engines" in options.only:
        time_engines(device, options.batches, options.seconds)
    if "training" in options.only:
        passed &= train_part(options, device)
    sys.exit(not passed)


if __name__ == "__main__":
    main()
