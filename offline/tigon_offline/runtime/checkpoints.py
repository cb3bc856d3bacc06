"""What an interrupted run leaves behind for `--resume`."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load, save_file

from tigon_models.bundle.storage.urls import Directory, open_storage
from tigon_models.errors import BucketError, InputError
from tigon_offline.runtime.distributed import ProcessGroup

logger = logging.getLogger(__name__)

FORMAT = 1
_FOLDER = ".checkpoint"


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
    """The main process alone touches the directory, and hands the others what it reads."""

    def __init__(self, directory: Directory, run: str, process_group: ProcessGroup) -> None:
        """`run` identifies the settings and the data."""
        self._storage = open_storage(directory)
        self._folder = f"{self._storage.location}/{_FOLDER}"
        self._stamp = {"format": FORMAT, "run": run}
        self._process_group = process_group

    def save(self, name: str, checkpoint: Checkpoint, *, may_skip: bool = False) -> None:
        """With `may_skip`, the run goes on through an outage of a bucket."""
        if not self._process_group.is_main:
            return
        header = json.dumps({"stamp": self._stamp, "values": checkpoint.values}).encode()
        arrays = {
            key: np.require(array, requirements="C") for key, array in checkpoint.arrays.items()
        }
        try:
            with self._storage.writing(f"{_FOLDER}/{name}.safetensors") as scratch:
                save_file({**arrays, "header": np.frombuffer(header, dtype=np.uint8)}, scratch)
        except SafetensorError as error:
            raise OSError(f"can't write {scratch}: {error}") from error
        except BucketError as error:
            if not may_skip:
                raise
            logger.warning("Training goes on without this checkpoint: %s", error)

    def load(self, name: str) -> Checkpoint | None:
        path, found = f"{self._folder}/{name}.safetensors", None
        if self._process_group.is_main:
            found = self._storage.read(f"{_FOLDER}/{name}.safetensors", large=True)
        payload = self._process_group.broadcast_bytes(found.data if found else b"")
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
            self._storage.delete_folder(_FOLDER)
