"""Times each engine that this machine can run, on untrained networks of the recipes' sizes.

It needs only torch, NumPy and safetensors; with ONNX Runtime and `onnx` it times that engine too.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from tests.support.random_networks import LIGER, beam_widths, random_generator, random_histories
from tigon_models.engines.base import Engine, HistoryBatch
from tigon_models.engines.pytorch import TorchEngine
from tigon_models.errors import DeviceError
from tigon_models.networks.architecture import Dimensions, NetworkConfig

ITEMS, HISTORY, BEAM = 12_000, 20, 20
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


def engines(config: NetworkConfig, dimensions: Dimensions, folder: Path) -> Iterator[Engine]:
    generator, _ = random_generator(config, dimensions, ITEMS)
    yield TorchEngine(generator)
    if find_spec("onnxruntime") and find_spec("onnx"):
        from tigon_models.engines.onnx import OnnxEngine
        from tigon_offline.export.graphs import export_graphs

        export_graphs(generator, random_histories(generator.network, [3, 2]), folder)
        for device in ("cpu", "cuda"):
            try:
                yield OnnxEngine(folder, generates=True, device=device, threads=1)
            except DeviceError as error:
                print(f"ONNX Runtime is not timed on {error}")
    if torch.cuda.is_available():
        yield TorchEngine(generator.to("cuda"), fixed_shapes=True)


def median_seconds(engine: Engine, batch: HistoryBatch, widths: list[int], seconds: float) -> float:
    times, end = [], time.monotonic() + seconds
    while len(times) < 6 or time.monotonic() < end:
        started = time.perf_counter()
        engine.generate(engine.encode(batch), widths)
        times.append(time.perf_counter() - started)
    return float(np.median(times[3:]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--seconds", type=float, default=1, help="for each figure")
    options = parser.parse_args()
    torch.set_num_threads(1)
    for name, (config, dimensions) in NETWORKS.items():
        generator, _ = random_generator(config, dimensions, ITEMS)
        widths, baseline = beam_widths(generator, BEAM), {}
        with tempfile.TemporaryDirectory() as folder:
            for engine in engines(config, dimensions, Path(folder)):
                for size in options.batches:
                    batch = random_histories(generator.network, [HISTORY] * size)
                    each = median_seconds(engine, batch, widths, options.seconds) / size
                    ratio = baseline.setdefault(size, each) / each
                    print(
                        f"{name}, {engine.name} on {engine.device}, batches of {size}: "
                        f"{1000 * each:.3f} ms a history, {ratio:.1f}x PyTorch's speed on the CPU"
                    )


if __name__ == "__main__":
    main()
