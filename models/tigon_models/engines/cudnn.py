"""Refuses an environment in which two builds of cuDNN have overwritten each other."""

from importlib.metadata import distributions

from tigon_models.errors import DeviceError

# The `gpu` extra brings the first and PyTorch's default build the second, into the same files.
BUILDS = ("nvidia-cudnn-cu12", "nvidia-cudnn-cu13")


def require_one_cudnn() -> None:
    if all(list(distributions(name=build)) for build in BUILDS):
        raise DeviceError(
            f"device cuda: {' and '.join(BUILDS)} are installed over each other; make one new "
            'environment with ".[cpu,train]" to train, on a GPU too, and one with ".[gpu]" to '
            'serve, or install a PyTorch built for CUDA 12 before ".[gpu,train]"'
        )
