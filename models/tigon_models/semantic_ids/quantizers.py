"""What is kept of a fitted tokenizer: enough to give a new item its prefix, in NumPy alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Floats, Ints, Mask
from tigon_models.errors import BundleError

FORMAT = 1
BLOCK = 8192  # rows at a time, so that a million items need no million-row temporaries

Arrays = dict[str, NDArray[Any]]


def relative_distances(points: Floats, centroids: Floats) -> Floats:
    """Return squared distances, less each point's own squared length: [points, centroids]."""
    distances: Floats = points @ (-2 * centroids.T)
    distances += np.einsum("cw,cw->c", centroids, centroids)
    return distances


def nearest(points: Floats, centroids: Floats) -> Ints:
    """Return each point's nearest centroid: [points, width] -> [points]."""
    labels = np.empty(len(points), dtype=np.int64)
    for start in range(0, len(points), BLOCK):
        block = slice(start, start + BLOCK)
        labels[block] = relative_distances(points[block], centroids).argmin(axis=1)
    return labels


@dataclass(frozen=True)
class ResidualQuantizer:
    """Each level quantizes what the levels before it left. An RQ-VAE's encoder may come first."""

    codebooks: tuple[Floats, ...]  # each [codes, width]
    weights: tuple[Floats, ...] = ()  # each [inputs, outputs], with ReLU between the layers
    biases: tuple[Floats, ...] = ()

    @property
    def kind(self) -> str:
        return "rqvae" if self.weights else "kmeans"

    def prefixes(self, vectors: Floats) -> Ints:
        prefixes = np.empty((len(vectors), len(self.codebooks)), dtype=np.int64)
        for start in range(0, len(vectors), BLOCK):
            residuals = self._encode(vectors[start : start + BLOCK])
            for level, codebook in enumerate(self.codebooks):
                codes = nearest(residuals, codebook)
                prefixes[start : start + BLOCK, level] = codes
                residuals = residuals - codebook[codes]
        return prefixes

    def _encode(self, vectors: Floats) -> Floats:
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            vectors = (np.maximum(vectors, 0) if layer else vectors) @ weight + bias
        return vectors

    def arrays(self) -> Arrays:
        return (
            _numbered("codebook", self.codebooks)
            | _numbered("weight", self.weights)
            | _numbered("bias", self.biases)
        )

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        if "codebook_0" not in arrays:
            raise KeyError("codebook_0")
        return cls(*(_series(name, arrays) for name in ("codebook", "weight", "bias")))


@dataclass(frozen=True)
class TreeQuantizer:
    """GAOQ's first two levels: the nearest cluster, then the nearest of its own sub-clusters."""

    kind: ClassVar[str] = "gaoq"

    clusters: Floats  # [b1, width]
    subclusters: Floats  # [b1, b2, width], by aligned code
    occupied: Mask  # [b1, b2]; a small cluster leaves some codes unused

    def prefixes(self, vectors: Floats) -> Ints:
        first = nearest(vectors, self.clusters)
        second = np.empty_like(first)
        for cluster in np.unique(first):
            members, codes = first == cluster, np.flatnonzero(self.occupied[cluster])
            second[members] = codes[nearest(vectors[members], self.subclusters[cluster, codes])]
        return np.stack([first, second], axis=1)

    def arrays(self) -> Arrays:
        return dict(vars(self))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> Self:
        return cls(arrays["clusters"], arrays["subclusters"], arrays["occupied"])


Quantizer = ResidualQuantizer | TreeQuantizer


@dataclass(frozen=True)
class FieldEmbeddings:
    """TA-FAMAE's tables, which embed an item that has no trained ID."""

    unknown_id: Floats  # [width]
    tables: tuple[Floats, ...]  # each [values + 1, width]; the last row is for an unknown value

    def embed(self, fields: Ints) -> Floats:
        """Concatenate the fields' embeddings: [items, fields] -> [items, (1 + fields) * width]."""
        parts = [np.broadcast_to(self.unknown_id, (len(fields), len(self.unknown_id)))]
        for table, values in zip(self.tables, fields.T, strict=True):
            parts.append(table[np.where((values >= 0) & (values < len(table)), values, -1)])
        return np.concatenate(parts, axis=1)


@dataclass(frozen=True)
class Tokenizer:
    """Gives items their prefixes. It never changes, so a new item moves no other."""

    mean: Floats  # [width]
    scale: Floats  # [width]
    quantizer: Quantizer
    field_embeddings: FieldEmbeddings | None = None  # if None, the text embedding is quantized

    @property
    def kind(self) -> str:
        return self.quantizer.kind

    def prefixes(self, embeddings: Floats, fields: Ints) -> Ints:
        """Return all codes but the last: [items, width], [items, fields] -> [items, levels - 1]."""
        vectors = self.field_embeddings.embed(fields) if self.field_embeddings else embeddings
        return self.quantizer.prefixes((vectors - self.mean) / self.scale)

    def arrays(self) -> Arrays:
        """Return what `load_tokenizer` needs, as contiguous arrays."""
        arrays: Arrays = {"format": np.array([FORMAT]), "mean": self.mean, "scale": self.scale}
        arrays |= self.quantizer.arrays()
        if self.field_embeddings:
            arrays["unknown_id"] = self.field_embeddings.unknown_id
            arrays |= _numbered("field", self.field_embeddings.tables)
        return {name: np.ascontiguousarray(array) for name, array in arrays.items()}


_QUANTIZERS: dict[str, type[Quantizer]] = {
    "kmeans": ResidualQuantizer,
    "rqvae": ResidualQuantizer,
    "gaoq": TreeQuantizer,
}


def load_tokenizer(kind: str, arrays: Mapping[str, NDArray[Any]]) -> Tokenizer:
    """Rebuild a tokenizer from its `kind` and its `arrays()`."""
    if kind not in _QUANTIZERS:
        raise BundleError(f"The tokenizer {kind!r} is unknown to this release: upgrade Tigon.")
    try:
        if (found := int(arrays["format"][0])) != FORMAT:
            raise BundleError(
                f"The tokenizer is in format {found}, and this release reads {FORMAT}: "
                "upgrade Tigon or train again."
            )
        field_embeddings = None
        if "unknown_id" in arrays:
            field_embeddings = FieldEmbeddings(arrays["unknown_id"], _series("field", arrays))
        quantizer = _QUANTIZERS[kind].from_arrays(arrays)
        return Tokenizer(arrays["mean"], arrays["scale"], quantizer, field_embeddings)
    except KeyError as missing:
        raise BundleError(f"The tokenizer lacks its array {missing}: train again.") from None


def _numbered(name: str, series: tuple[Floats, ...]) -> Arrays:
    return {f"{name}_{number}": array for number, array in enumerate(series)}


def _series(name: str, arrays: Mapping[str, NDArray[Any]]) -> tuple[Floats, ...]:
    keys = takewhile(arrays.__contains__, (f"{name}_{number}" for number in count()))
    return tuple(arrays[key] for key in keys)
