"""Replays a tensor program as a CUDA graph, one per input shape."""

import threading
from collections.abc import Callable, Hashable, Sequence

import torch
from torch import Tensor

Program = Callable[..., Sequence[Tensor]]

MAX_GRAPHS = 64  # requests choose the beam, so their shapes are not few by nature
WARM_UP_RUNS = 2

# PyTorch allows one capture at a time in a process, and a swap warms a second engine up.
_capturing = threading.Lock()


class CapturedProgram:
    def __init__(self, program: Program, inputs: Sequence[Tensor]) -> None:
        self._inputs = [tensor.clone() for tensor in inputs]
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(WARM_UP_RUNS):
                program(*self._inputs)
        torch.cuda.current_stream().wait_stream(stream)
        self._graph = torch.cuda.CUDAGraph()
        # Another thread may be projecting new items meanwhile.
        with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
            self._outputs = program(*self._inputs)

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        for static, tensor in zip(self._inputs, inputs, strict=True):
            static.copy_(tensor)
        self._graph.replay()
        return [tensor.clone() for tensor in self._outputs]


class CudaGraphs:
    def __init__(self) -> None:
        self._captured: dict[Hashable, CapturedProgram] = {}

    def run(self, name: Hashable, program: Program, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        key = name, tuple(tensor.shape for tensor in inputs)
        if key not in self._captured:
            if len(self._captured) == MAX_GRAPHS:
                return program(*inputs)
            with _capturing:
                self._captured[key] = CapturedProgram(program, inputs)
        return self._captured[key](inputs)
