"""ONNX Runtime sessions that use the device and the threads they were given, or fail."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnxruntime

from tigon_models.engines.cudnn import require_one_cudnn
from tigon_models.errors import DeviceError

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


def open_session(
    path: Path, *, device: str, threads: int, arena: bool = True, few_shapes: bool = False
) -> Any:
    """Without `arena`, memory that one large batch needed goes back to the system.

    With `few_shapes`, a run allocates once, by a plan that is kept for each shape of the inputs.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = arena
    options.enable_mem_pattern = few_shapes and device == "cpu"
    options.log_severity_level = 3
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if device == "cpu":
        return onnxruntime.InferenceSession(str(path), options, providers=[CPU])
    if CUDA not in onnxruntime.get_available_providers():
        raise DeviceError("device cuda: this ONNX Runtime has no CUDA; install the `gpu` extra")
    require_one_cudnn()
    with naming_cuda_faults():
        onnxruntime.preload_dlls()
        session = onnxruntime.InferenceSession(
            str(path), options, providers=[CUDA, CPU], enable_fallback=False
        )
    # ONNX Runtime only warns when CUDA fails to start, and carries on with the CPU.
    if CUDA not in session.get_providers():
        raise DeviceError("device cuda: ONNX Runtime found no usable GPU, driver or CUDA 12")
    session.disable_fallback()  # 1.21 ignores the argument
    return session


@contextmanager
def naming_cuda_faults() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors have no narrower base class
        cause = " ".join(str(error).split())
        found = re.search(r"(CU[A-Z]+ failure|Failed to allocate memory)[^;]*", cause)
        raise DeviceError(f"device cuda: {found[0].strip() if found else cause}") from error
