"""What a sentence encoder does around its transformer, as sentence-transformers defines it."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from tigon_models.arrays import Floats, Mask, unit_rows
from tigon_models.errors import BundleError

FORMAT = 1
PIPELINE_FILE, DENSE_FILE, POOLING_FILE = "pipeline.json", "dense.safetensors", "pooling.json"


def _sum(states: Floats, weights: Mask | Floats) -> Floats:
    return np.asarray((states * weights[:, :, None]).sum(axis=1), np.float32)


def _mean(states: Floats, weights: Mask | Floats) -> Floats:
    return np.asarray(_sum(states, weights) / weights.sum(axis=1)[:, None], np.float32)


# [texts, tokens, width], and which tokens are real -> [texts, width]
POOLINGS: dict[str, Callable[[Floats, Mask], Floats]] = {
    "cls": lambda states, mask: states[:, 0],
    "max": lambda states, mask: np.where(mask[:, :, None], states, -np.inf).max(axis=1),
    "mean": _mean,
    "mean_sqrt_len_tokens": lambda states, mask: _sum(states, mask / mask.sum(1)[:, None] ** 0.5),
    "weightedmean": lambda states, mask: _mean(states, mask * mask.cumsum(axis=1)),
    "lasttoken": lambda states, mask: states[np.arange(len(mask)), mask.sum(axis=1) - 1],
}
ACTIVATIONS: dict[str, Callable[[Floats], Floats]] = {
    "Identity": lambda values: values,
    "Tanh": np.tanh,
    "ReLU": lambda values: np.maximum(values, 0),
}
NORMALISE = "Normalize"


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    prefix: str = ""
    lower_case: bool = False
    max_tokens: int | None = None
    poolings: Sequence[str] = ("mean",)  # side by side
    layers: Sequence[str] = ()  # each NORMALISE, or a dense layer's activation

    @classmethod
    def read(cls, files: Mapping[str, Path]) -> Self:
        if PIPELINE_FILE in files:
            values = json.loads(files[PIPELINE_FILE].read_bytes())
            if (found := values.pop("format")) != FORMAT:
                raise BundleError(f"{files[PIPELINE_FILE]} has format {found}: upgrade Tigon")
            return cls(**values)
        # A bundle of format 1 was trained on no other reading of this file.
        pooling = json.loads(files[POOLING_FILE].read_bytes()) if POOLING_FILE in files else {}
        return cls(poolings=("cls" if pooling.get("pooling_mode_cls_token") else "mean",))

    def pool(self, states: Floats, mask: Mask) -> Floats:
        return np.hstack([POOLINGS[name](states, mask) for name in self.poolings])

    def apply_layers(self, vectors: Floats, weights: Mapping[str, Floats]) -> Floats:
        for number, name in enumerate(self.layers):
            if name == NORMALISE:
                vectors = unit_rows(vectors)
            else:
                linear = vectors @ weights[f"{number}.weight"].T + weights.get(f"{number}.bias", 0)
                vectors = ACTIVATIONS[name](linear)
        return vectors
