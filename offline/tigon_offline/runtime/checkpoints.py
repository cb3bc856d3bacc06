"""What an interrupted run leaves behind for `--resume`."""

import json
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save_file

from tigon_models.bundle.files import flush_to_disk
from tigon_models.errors import InputError
from tigon_offline.runtime.distributed import ProcessGroup

FORMAT = 1


@dataclass(frozen=True)
class Checkpoint:
    arrays: Mapping[str, NDArray[Any]]
    values: dict[str, Any]  # JSON

    def group(self, name: str) -> dict[str, NDArray[Any]]:
        prefix = f"{name}/"
        return {k.removeprefix(prefix): v for k, v in self.arrays.items() if k.startswith(prefix)}


def grouped(name: str, arrays: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    return {f"{name}/{key}": array for key, array in arrays.items()}


class Checkpoints:
    """The main process alone touches the disk, and hands the others what it reads."""

    def __init__(self, model_directory: Path, run: str, process_group: ProcessGroup) -> None:
        """`run` identifies the settings and the data."""
        self._folder = model_directory / ".checkpoint"
        self._stamp = {"format": FORMAT, "run": run}
        self._process_group = process_group

    def save(self, name: str, checkpoint: Checkpoint) -> None:
        if not self._process_group.is_main:
            return
        header = json.dumps({"stamp": self._stamp, "values": checkpoint.values}).encode()
        arrays = {
            key: np.require(array, requirements="C") for key, array in checkpoint.arrays.items()
        }
        self._folder.mkdir(parents=True, exist_ok=True)
        scratch = self._folder / f"{name}.new"
        try:
            save_file({**arrays, "header": np.frombuffer(header, dtype=np.uint8)}, scratch)
        except SafetensorError as error:
            raise OSError(f"can't write {scratch}: {error}") from error
        flush_to_disk(scratch)
        scratch.replace(self._folder / f"{name}.safetensors")

    def load(self, name: str) -> Checkpoint | None:
        path = self._folder / f"{name}.safetensors"
        payload = self._process_group.broadcast_bytes(
            path.read_bytes() if self._process_group.is_main and path.exists() else b""
        )
        if not payload:
            return None
        try:
            arrays = load(payload)
            header = json.loads(arrays.pop("header").tobytes())
        except (SafetensorError, KeyError, ValueError) as error:
            raise InputError(f"--resume: {path} is damaged; train without --resume") from error
        if header["stamp"] != self._stamp:
            raise InputError(
                f"--resume: the checkpoint in {self._folder} is of other data or settings; "
                "repeat the first command with --resume, or train without it"
            )
        return Checkpoint(arrays, header["values"])

    def clear(self) -> None:
        if self._process_group.is_main:
            shutil.rmtree(self._folder, ignore_errors=True)
