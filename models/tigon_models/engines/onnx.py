"""The ONNX Runtime engine, and what it hands to compiled code on a CPU."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file

from tigon_models.arrays import Floats, Ints
from tigon_models.engines.base import WEIGHTS_FILE, Encoding, HistoryBatch
from tigon_models.engines.causal import Encoder, SidHead
from tigon_models.engines.sessions import naming_cuda_faults, open_session
from tigon_models.networks.architecture import Dimensions, NetworkConfig

MEMORY = ("memory", "memory_bias")


def graph_path(folder: Path, program: str) -> Path:
    return folder / f"{program}.onnx"


class Graph:
    def __init__(self, path: Path, device: str, threads: int, *, binds: bool) -> None:
        few_shapes = path.stem in ("encode", "generate")  # batches and histories are bounded
        self._session = open_session(path, device=device, threads=threads, few_shapes=few_shapes)
        # The exporter drops the inputs that a recipe doesn't read.
        self._inputs = [node.name for node in self._session.get_inputs()]
        self._outputs = [node.name for node in self._session.get_outputs()]
        self._device, self._binds = device, binds

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        if self._device == "cuda":
            with naming_cuda_faults():
                return self._run_bound(inputs)
        if self._binds:
            return self._run_bound(inputs)
        feed = {name: inputs[name] for name in self._inputs}
        outputs: list[Any] = self._session.run(self._outputs, feed)
        return outputs

    def _run_bound(self, inputs: Mapping[str, Any]) -> list[Any]:
        """Keep the encoder's memory on the device from one graph to the next."""
        binding = self._session.io_binding()
        for name in self._inputs:
            bind = binding.bind_ortvalue_input if name in MEMORY else binding.bind_cpu_input
            bind(name, inputs[name])
        for name in self._outputs:
            binding.bind_output(name, self._device if name in MEMORY else "cpu")
        self._session.run_with_iobinding(binding)
        outputs = zip(self._outputs, binding.get_outputs(), strict=True)
        return [value if name in MEMORY else value.numpy() for name, value in outputs]


class OnnxEngine:
    name = "onnx"

    def __init__(
        self, folder: Path, *, generates: bool, device: str, threads: int, binds: bool = False
    ) -> None:
        self.device = device
        programs = ["encode", "project", *(["generate", "score"] if generates else [])]
        self._graphs = {
            program: Graph(graph_path(folder, program), device, threads, binds=binds)
            for program in programs
        }

    def encode(self, histories: HistoryBatch) -> Encoding:
        queries, *memory = self._graphs["encode"].run(histories._asdict())
        return Encoding(queries, dict(zip(MEMORY, memory, strict=True)))

    def generate(self, encoding: Encoding, widths: Sequence[int]) -> tuple[Ints, Floats]:
        inputs = {**encoding.memory, "widths": np.array(widths, dtype=np.int64)}
        rows, scores = self._graphs["generate"].run(inputs)
        return rows, scores

    def score(self, encoding: Encoding, rows: Ints) -> Floats:
        scores: Floats = self._graphs["score"].run({**encoding.memory, "rows": rows})[0]
        return scores

    def project(self, embeddings: Floats, fields: Ints) -> tuple[Floats, Floats]:
        vectors, scaled = self._graphs["project"].run({"embeddings": embeddings, "fields": fields})
        return vectors, scaled


class CompiledEngine:
    """The causal backbone on a CPU. Only new items' vectors come from a graph."""

    name, device = "onnx", "cpu"

    def __init__(
        self,
        folder: Path,
        config: NetworkConfig,
        dimensions: Dimensions,
        warm_codes: Ints,
        *,
        threads: int,
    ) -> None:
        weights = load_file(folder / WEIGHTS_FILE)
        self._encoder = Encoder(weights, config, dimensions)
        self._head = SidHead(weights, config, dimensions, warm_codes)
        self._project = Graph(graph_path(folder, "project"), "cpu", threads, binds=False)

    def encode(self, histories: HistoryBatch) -> Encoding:
        return Encoding(*self._encoder(*histories))

    def generate(self, encoding: Encoding, widths: Sequence[int]) -> tuple[Ints, Floats]:
        return self._head.generate(encoding.memory, widths)

    def score(self, encoding: Encoding, rows: Ints) -> Floats:
        return self._head.score(encoding.memory, rows)

    def project(self, embeddings: Floats, fields: Ints) -> tuple[Floats, Floats]:
        vectors, scaled = self._project.run({"embeddings": embeddings, "fields": fields})
        return vectors, scaled
