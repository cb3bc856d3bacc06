"""`/recommend` over HTTP on loopback: one worker on a CPU against one on a GPU."""

import argparse
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.latency import as_requests, long_histories
from benchmarks.load import closed_loop
from benchmarks.runs import Run, print_table, train_once
from tests.support.processes import Service

CLIENTS = 128
# Speed doesn't depend on how well the weights are trained.
BRIEFLY = {"training__steps": 200, "tokenizer__rqvae_steps": 200, "ranking__examples": 2000}

Services = dict[tuple[str, str, int], Service]


def train(data: Path, work: Path, recipe: str, device: str) -> Run:
    options = f"--recipe={recipe}", f"--device={device}"
    return train_once(data, work / recipe, *options, text__encoder="hashed", **BRIEFLY)


def start(stack: ExitStack, recipe: str, run: Run, device: str, batches: list[int]) -> Services:
    """Start a server on ONNX Runtime's CPU provider, and one on PyTorch for each largest batch."""
    engines = [("onnx", "cpu", batches[0]), *(("torch", device, batch) for batch in batches)]
    return {
        (recipe, f"{engine}, {place}", batch): stack.enter_context(
            Service(run.directory, f"--engine={engine}", f"--device={place}", batch_size=batch)
        )
        for engine, place, batch in engines
    }


def measure(services: Services, requests: list[bytes], seconds: float) -> None:
    rows = []
    for key, service in services.items():
        closed_loop(service.port, requests, 1, seconds / 4)
        alone = 1000 * np.median(closed_loop(service.port, requests, 1, seconds / 2))
        closed_loop(service.port, requests, CLIENTS, seconds / 2)
        rate = len(closed_loop(service.port, requests, CLIENTS, seconds)) / seconds
        rows.append([*map(str, key), f"{alone:.2f}", f"{rate:,.0f}"])
    header = ["Recipe", "Engine", "Largest batch", "Alone, ms", f"A second, {CLIENTS} clients"]
    print_table(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="a folder with events and items")
    parser.add_argument("work", type=Path, help="where models are kept, and reused by a later run")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses")
    parser.add_argument("--recipes", nargs="+", default=["tigon", "liger"])
    parser.add_argument("--batches", type=int, nargs="+", default=[32, 128])
    parser.add_argument("--seconds", type=float, default=1.5, help="of each load test")
    options = parser.parse_args()
    for recipe in options.recipes:
        run = train(options.log, options.work, recipe, options.device)
        with ExitStack() as stack:
            services = start(stack, recipe, run, options.device, options.batches)
            measure(services, as_requests(long_histories(run)), options.seconds)


if __name__ == "__main__":
    main()
