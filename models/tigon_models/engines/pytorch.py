"""The PyTorch engine. It needs only torch and NumPy, and safetensors to read a bundle."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tigon_models.arrays import Floats, Ints
from tigon_models.engines.base import WEIGHTS_FILE, DeviceName, Encoding, HistoryBatch
from tigon_models.engines.cuda_graphs import CudaGraphs, Program
from tigon_models.engines.cudnn import require_one_cudnn
from tigon_models.errors import DeviceError
from tigon_models.networks.architecture import Dimensions, NetworkConfig
from tigon_models.networks.backbones import build_network
from tigon_models.networks.base import Histories
from tigon_models.networks.generator import Generator


def torch_device(name: DeviceName) -> str:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return "cpu"
    if not torch.cuda.is_available():
        reason = "found no GPU" if torch.version.cuda else "is a build without CUDA"
        raise DeviceError(f"device cuda: PyTorch {torch.__version__} {reason}")
    require_one_cudnn()
    return "cuda"


@contextmanager
def naming_gpu_faults() -> Iterator[None]:
    try:
        yield
    except (torch.OutOfMemoryError, torch.AcceleratorError) as error:
        raise DeviceError(f"device cuda: {str(error).splitlines()[0]}") from error


def _round_up(size: int) -> int:
    """The next power of four, so that a few shapes cover every batch."""
    return 1 << 2 * (((size - 1).bit_length() + 1) // 2)


def _pad(array: NDArray[Any], shape: Sequence[int], *, left: bool = False) -> NDArray[Any]:
    """Pad the first two axes with zeros; the second on the left, if asked."""
    widths = [(0, 0)] * array.ndim
    for axis, (have, want) in enumerate(zip(array.shape, shape, strict=False)):
        widths[axis] = (want - have, 0) if left and axis else (0, want - have)
    return np.pad(array, widths)


class TorchEngine:
    name = "torch"

    def __init__(self, generator: Generator, *, fixed_shapes: bool = False) -> None:
        """With `fixed_shapes`, inputs are padded to a few sizes, which a GPU replays as graphs."""
        self._generator = generator.eval()
        self._network = generator.network
        self._device = self._network.projection.mean.device
        self.device = self._device.type
        self._fixed_shapes = fixed_shapes
        self._graphs = CudaGraphs() if fixed_shapes and self.device == "cuda" else None

    @classmethod
    @naming_gpu_faults()
    def load(
        cls,
        folder: Path,
        config: NetworkConfig,
        dimensions: Dimensions,
        warm_codes: Ints,
        *,
        device: DeviceName,
        threads: int,
    ) -> "TorchEngine":
        from safetensors.torch import load_file

        chosen = torch_device(device)
        torch.set_num_threads(threads)
        network = build_network(config, dimensions)
        network.load_state_dict(load_file(folder / WEIGHTS_FILE))
        return cls(Generator(network, warm_codes).to(chosen), fixed_shapes=chosen == "cuda")

    def _tensor(self, array: Any) -> Tensor:
        return torch.tensor(array, device=self._device)

    @naming_gpu_faults()
    @torch.inference_mode()
    def _run(self, name: Hashable, program: Program, *inputs: Tensor) -> Sequence[Tensor]:
        return self._graphs.run(name, program, inputs) if self._graphs else program(*inputs)

    def encode(self, histories: HistoryBatch) -> Encoding:
        count = len(histories.request)
        if self._fixed_shapes:
            shape = _round_up(count), self._network.dimensions.history
            histories = HistoryBatch(*(_pad(array, shape, left=True) for array in histories))
        queries, *memory = self._run(
            "encode",
            lambda *inputs: self._network.encode(Histories(*inputs)),
            *map(self._tensor, histories),
        )
        return Encoding(queries[:count].cpu().numpy(), memory)

    def generate(self, encoding: Encoding, widths: Sequence[int]) -> tuple[Ints, Floats]:
        rows, scores = self._run(
            ("generate", *widths),
            lambda memory, bias: self._generator.generate(memory, bias, widths),
            *encoding.memory,
        )
        count = len(encoding.queries)
        return rows[:count].cpu().numpy(), scores[:count].cpu().numpy()

    def score(self, encoding: Encoding, rows: Ints) -> Floats:
        count, length = rows.shape
        if self._fixed_shapes:
            rows = _pad(rows, (_round_up(count), _round_up(length)))
        (scores,) = self._run(
            "score",
            lambda *inputs: [self._generator.score(*inputs)],
            *encoding.memory,
            self._tensor(rows),
        )
        return scores[:count, :length].cpu().numpy()

    @naming_gpu_faults()
    @torch.inference_mode()
    def project(self, embeddings: Floats, fields: Ints) -> tuple[Floats, Floats]:
        vectors, scaled = self._network.projection.place(*map(self._tensor, (embeddings, fields)))
        return vectors.cpu().numpy(), scaled.cpu().numpy()
