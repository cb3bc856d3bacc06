"""Times each engine that this machine can run, on untrained networks of the recipes' sizes.

It needs only torch and NumPy. With ONNX Runtime and `onnx` it times that engine too, and with
`transformers` its batched `generate` on the `liger` network's weights.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from benchmarks.runs import print_table
from tests.support.random_networks import LIGER, beam_widths, random_generator, random_histories
from tigon_models.engines.base import Engine, HistoryBatch
from tigon_models.engines.pytorch import TorchEngine
from tigon_models.errors import DeviceError
from tigon_models.networks.architecture import Dimensions, NetworkConfig
from tigon_models.networks.base import Histories
from tigon_models.networks.generator import Generator

Search = Callable[[HistoryBatch], object]

ITEMS, HISTORY, BEAM = 12_000, 20, 20
WARM_UP_RUNS, FEWEST_RUNS = 2, 3
SIZES = Dimensions(
    history=HISTORY,
    code_sizes=(256, 128, 16),
    embedding_width=384,
    field_sizes=(),
    gap_token_count=15,
)
NETWORKS = {
    "tigon": (NetworkConfig(), SIZES),
    "liger": (
        replace(LIGER, width=128, layers=6, heads=6, head_width=64, feed_forward=1024),
        replace(SIZES, code_sizes=(256, 256, 256, 16)),
    ),
}


def stock_search(generator: Generator) -> Search:
    """Return `transformers`' beam search, which also does without the trie."""
    from tests.support.reference_t5 import reference_t5

    network, levels = generator.network, len(generator.levels)
    reference = reference_t5(network)

    @torch.inference_mode()
    def search(batch: HistoryBatch) -> object:
        tensors = (torch.tensor(array, device=reference.device) for array in batch)
        states, bias = network.embed(Histories(*tensors))
        return reference.generate(
            inputs_embeds=states,
            attention_mask=(bias == 0).long(),
            num_beams=BEAM,
            num_return_sequences=BEAM,
            min_new_tokens=levels,
            max_new_tokens=levels,
            use_cache=True,
        ).cpu()

    return search


def searches(generator: Generator, device: str) -> Iterator[tuple[str, Search]]:
    """Yield each way to encode histories and run the beam on a device, the baseline first."""
    widths = beam_widths(generator, BEAM)

    def search(engine: Engine, batch: HistoryBatch) -> object:
        return engine.generate(engine.encode(batch), widths)

    placed = deepcopy(generator).to(device)
    if generator.network.config.backbone == "t5" and find_spec("transformers"):
        yield "`transformers`", stock_search(placed)
    yield "PyTorch", partial(search, TorchEngine(placed, fixed_shapes=device == "cuda"))
    if find_spec("onnxruntime") and find_spec("onnx"):
        from tigon_models.engines.onnx import OnnxEngine
        from tigon_offline.export.graphs import export_graphs

        with tempfile.TemporaryDirectory() as folder:
            export_graphs(generator, random_histories(generator.network, [3, 2]), Path(folder))
            try:
                engine = OnnxEngine(Path(folder), generates=True, device=device, threads=1)
            except DeviceError as error:
                print(f"ONNX Runtime is not timed on {error}\n")
                return
        yield "ONNX Runtime", partial(search, engine)


def median_seconds(search: Search, batch: HistoryBatch, seconds: float) -> float:
    for _ in range(WARM_UP_RUNS):
        search(batch)
    times, end = [], time.monotonic() + seconds
    while len(times) < FEWEST_RUNS or time.monotonic() < end:
        started = time.perf_counter()
        search(batch)
        times.append(time.perf_counter() - started)
    return float(np.median(times))


def time_engines(device: str, batches: Sequence[int], seconds: float) -> None:
    """Print a table for each network: ms a history, and the speed over the first row's."""
    torch.set_num_threads(1)
    for name, (config, dimensions) in NETWORKS.items():
        generator, _ = random_generator(config, dimensions, ITEMS)
        inputs = [random_histories(generator.network, [HISTORY] * size) for size in batches]
        rows, baseline = [], []
        for label, search in searches(generator, device):
            times = [median_seconds(search, batch, seconds) for batch in inputs]
            baseline = baseline or times
            cells = zip(times, baseline, batches, strict=True)
            rows.append([label, *(f"{1000 * t / n:.3f} ({b / t:.1f}x)" for t, b, n in cells)])
        print_table(
            [f"`{name}` on {device}, ms a history", *(f"{n} at once" for n in batches)], rows
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--seconds", type=float, default=1, help="for each figure")
    options = parser.parse_args()
    for device in ("cpu", "cuda") if torch.cuda.is_available() else ("cpu",):
        time_engines(device, options.batches, options.seconds)


if __name__ == "__main__":
    main()
