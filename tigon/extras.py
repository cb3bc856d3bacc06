"""Turns a missing optional package into one line that names its extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from tigon_models.errors import TigonError

RUNTIME_PACKAGES = ("onnxruntime", "faiss")
TRAINING_PACKAGES = (
    "torch",
    "polars",
    "scipy",
    "onnx",
    "matplotlib",
    "fastexcel",
    "xlsxwriter",
    "xopen",
)


class MissingExtraError(TigonError, ImportError):
    def __init__(self, package: str) -> None:
        extra = "`cpu` (or `gpu`)" if package in RUNTIME_PACKAGES else "`train`"
        extras = "cpu" if package in RUNTIME_PACKAGES else "cpu,train"
        super().__init__(
            f"{package} is not installed: this needs Tigon's {extra} extra; "
            f'install Tigon again with it, as in pip install ".[{extras}]"'
        )


@contextmanager
def naming_missing_extras() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package in RUNTIME_PACKAGES + TRAINING_PACKAGES:
            raise MissingExtraError(package) from error
        raise


def require_training_extras() -> None:
    """Fail before the work starts, not when the export first needs a package."""
    for package in TRAINING_PACKAGES + RUNTIME_PACKAGES:
        if find_spec(package) is None:
            raise MissingExtraError(package)
