"""Exports a network's programs as ONNX graphs."""

import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from tigon_models.engines.base import HistoryBatch
from tigon_models.engines.onnx import MEMORY, graph_path
from tigon_models.networks.base import Histories
from tigon_models.networks.generator import Generator

OPSET = 18  # from 19, ONNX Runtime has no CUDA kernel for `Equal`


class _Program(nn.Module):
    def __init__(self, generator: Generator, run: Callable[..., Sequence[Tensor]]) -> None:
        super().__init__()
        self.generator = generator
        self.run = run

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.run(*inputs))


@torch.no_grad()
def export_graphs(generator: Generator, example: HistoryBatch, folder: Path) -> None:
    """Write each program's graph. The example needs more than one history."""
    network = generator.network

    def export(
        name: str,
        run: Callable[..., Sequence[Tensor]],
        inputs: dict[str, Tensor],
        outputs: Sequence[str],
        free_axes: int = 2,
    ) -> None:
        axes = {
            key: {axis: f"{key}_{axis}" for axis in range(min(free_axes, tensor.ndim))}
            for key, tensor in inputs.items()
            if key != "widths"
        }
        # Tracing takes a fraction of a second where the dynamo exporter takes many. It is
        # deprecated, which is why pyproject.toml bounds PyTorch's version.
        with warnings.catch_warnings(action="ignore"):
            torch.onnx.export(
                _Program(generator, run).eval(),
                tuple(inputs.values()),
                graph_path(folder, name),
                input_names=list(inputs),
                output_names=list(outputs),
                dynamic_axes=axes,
                opset_version=OPSET,
                dynamo=False,
            )

    histories = Histories(*map(torch.tensor, example))
    export(
        "encode",
        lambda *inputs: network.encode(Histories(*inputs)),
        histories._asdict(),
        ["query", *MEMORY],
    )
    dimensions, projection = network.dimensions, network.projection
    content = {
        "embeddings": torch.ones(2, dimensions.embedding_width),
        "fields": torch.zeros(2, len(dimensions.field_sizes), dtype=torch.int64),
    }
    export(
        "project",
        projection.place,
        content,
        ["vectors", "scaled"],
        free_axes=1,
    )
    if not network.config.sid_head:
        return
    memory = dict(zip(MEMORY, network.encode(histories)[1:], strict=True))
    export(
        "generate",
        lambda states, bias, widths: generator.generate(states, bias, widths.split(1)),
        memory | {"widths": torch.ones(len(generator.levels), dtype=torch.int64)},
        ["items", "log_probabilities"],
    )
    export(
        "score",
        lambda *inputs: [generator.score(*inputs)],
        memory | {"rows": torch.zeros(len(example.vectors), 3, dtype=torch.int64)},
        ["log_probabilities"],
    )
