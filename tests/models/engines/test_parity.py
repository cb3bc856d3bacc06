"""Every engine against eager PyTorch on the CPU, on random networks.

This is plain `unittest`, for GPU hosts that have little more than torch and NumPy:

    PYTHONPATH=models:offline python -m unittest tests.models.engines.test_parity
"""

import atexit
import tempfile
import unittest
from copy import deepcopy
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch

from tests.support.random_networks import (
    CAUSAL,
    CHRONOSID,
    FULL_T5,
    LIGER,
    SMALL,
    beam_widths,
    random_generator,
    random_histories,
)
from tigon_models.engines.base import LOWEST_LOG_PROBABILITY, WEIGHTS_FILE
from tigon_models.engines.pytorch import TorchEngine

NETWORKS = (CAUSAL, CHRONOSID, FULL_T5, replace(LIGER, sid_head=False, code_input=False))
# Each shape comes twice with other values, since a CUDA graph is captured and then replayed.
BATCHES = ([1], [6], [3, 1, 2], [6, 1, 4, 6, 2], [2, 6, 6, 5, 1], [1])
BEAMS = ((1,), (4,), (2, 9, 5), (1000,))
ITEMS = 30

EXPORTS = bool(find_spec("onnxruntime") and find_spec("onnx"))
needs_onnx = unittest.skipUnless(EXPORTS, "needs onnx and onnxruntime")
needs_safetensors = unittest.skipUnless(find_spec("safetensors"), "needs safetensors")
needs_gpu = unittest.skipUnless(torch.cuda.is_available(), "needs a GPU")


def onnx_has_cuda():
    if not EXPORTS:
        return False
    import onnxruntime

    return "CUDAExecutionProvider" in onnxruntime.get_available_providers()


@cache
def saved(config):
    """Return a folder with a network's graphs, the network, and its items' codes."""
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    path = Path(folder.name)
    generator, codes = random_generator(config, items=ITEMS)
    if EXPORTS:
        from tigon_offline.export.graphs import export_graphs

        export_graphs(generator, random_histories(generator.network, [4, 2]), path)
    return path, generator, codes


def open_torch(config, device):
    from safetensors.torch import save_file

    folder, generator, codes = saved(config)
    save_file(generator.network.state_dict(), folder / WEIGHTS_FILE)
    return TorchEngine.load(folder, config, SMALL, codes, device=device, threads=1)


def open_compiled(config):
    from safetensors.torch import save_file

    from tigon_models.engines.onnx import CompiledEngine

    folder, generator, codes = saved(config)
    save_file(generator.network.state_dict(), folder / WEIGHTS_FILE)
    return CompiledEngine(folder, config, SMALL, codes, threads=1)


def open_onnx(config, device, **options):
    from tigon_models.engines.onnx import OnnxEngine

    folder = saved(config)[0]
    return OnnxEngine(folder, generates=config.sid_head, device=device, threads=1, **options)


class Parity:
    """The suite. A subclass says how its engine is opened."""

    device = "cpu"
    tolerance = 2e-4
    networks = NETWORKS

    @classmethod
    def setUpClass(cls):
        cls.engines = {config: cls.open(config) for config in cls.networks}

    def assert_close(self, actual, expected):
        self.assertEqual((actual.shape, actual.dtype), (expected.shape, expected.dtype))
        np.testing.assert_allclose(actual, expected, atol=self.tolerance, rtol=self.tolerance)

    def encodings(self, *, generating=False):
        for config, engine in self.engines.items():
            if generating and not config.sid_head:
                continue
            generator = saved(config)[1]
            reference = TorchEngine(generator)
            for seed, lengths in enumerate(BATCHES):
                histories = random_histories(generator.network, lengths, seed)
                ours, theirs = engine.encode(histories), reference.encode(histories)
                yield generator, (engine, ours), (reference, theirs)

    def test_it_runs_on_the_device_asked_for(self):
        self.assertEqual({engine.device for engine in self.engines.values()}, {self.device})

    def test_dense_queries(self):
        for _, (_, ours), (_, theirs) in self.encodings():
            self.assert_close(ours.queries, theirs.queries)

    def test_beams(self):
        for generator, (engine, ours), (reference, theirs) in self.encodings(generating=True):
            for beam in BEAMS:
                widths = beam_widths(generator, *beam)
                rows, scores = engine.generate(ours, widths)
                expected = reference.generate(theirs, widths)[1]
                found = expected > LOWEST_LOG_PROBABILITY
                np.testing.assert_array_equal(scores > LOWEST_LOG_PROBABILITY, found)
                self.assert_close(scores[found], expected[found])
                # Near-ties may swap, so the rows are checked by what they score.
                self.assert_close(reference.score(theirs, rows)[found], expected[found])

    def test_scores(self):
        rng = np.random.default_rng(0)
        for _, (engine, ours), (reference, theirs) in self.encodings(generating=True):
            for count in (1, 7):
                rows = rng.integers(ITEMS, size=(len(ours.queries), count))
                self.assert_close(engine.score(ours, rows), reference.score(theirs, rows))

    def test_an_encoding_outlives_the_next_one(self):
        engine, generator = self.engines[CAUSAL], saved(CAUSAL)[1]
        rows = np.arange(ITEMS)[None]
        first = engine.encode(random_histories(generator.network, [3], seed=1))
        before = engine.score(first, rows)
        engine.encode(random_histories(generator.network, [3], seed=2))
        self.assert_close(engine.score(first, rows), before)

    def test_new_items_vectors(self):
        rng = np.random.default_rng(0)
        for config, engine in self.engines.items():
            for count in (1, 5):
                embeddings = rng.standard_normal((count, SMALL.embedding_width), dtype=np.float32)
                embeddings[1:2] = 0  # an item without text
                fields = rng.integers(SMALL.field_sizes, size=(count, len(SMALL.field_sizes)))
                expected = TorchEngine(saved(config)[1]).project(embeddings, fields)
                for ours, theirs in zip(engine.project(embeddings, fields), expected, strict=True):
                    self.assert_close(ours, theirs)


@needs_safetensors
class TorchFromWeights(Parity, unittest.TestCase):
    @staticmethod
    def open(config):
        return open_torch(config, "cpu")


class TorchFixedShapes(Parity, unittest.TestCase):
    @staticmethod
    def open(config):
        return TorchEngine(saved(config)[1], fixed_shapes=True)


@needs_gpu
class TorchCudaGraphs(Parity, unittest.TestCase):
    device = "cuda"

    @staticmethod
    def open(config):
        return TorchEngine(deepcopy(saved(config)[1]).cuda(), fixed_shapes=True)


@needs_gpu
@needs_safetensors
class TorchCudaFromWeights(TorchCudaGraphs):
    @staticmethod
    def open(config):
        return open_torch(config, "cuda")


@needs_onnx
class Onnx(Parity, unittest.TestCase):
    @staticmethod
    def open(config):
        return open_onnx(config, "cpu")


@needs_onnx
class OnnxBound(Parity, unittest.TestCase):
    @staticmethod
    def open(config):
        return open_onnx(config, "cpu", binds=True)


@needs_onnx
@needs_safetensors
class Compiled(Parity, unittest.TestCase):
    # No width of the second is a multiple of a vector register's.
    networks = (
        CAUSAL,
        replace(CAUSAL, width=77, layers=3, heads=3, head_width=69, feed_forward=35),
        replace(CAUSAL, layers=1, text_input=False, gap_tokens=False, request_time=False),
    )
    open = staticmethod(open_compiled)

    def test_input_that_fits_no_table_is_refused(self):
        engine, network = self.engines[CAUSAL], saved(CAUSAL)[1].network
        good = random_histories(network, [3, 2])
        for bad in (
            good._replace(gaps=good.gaps + SMALL.gap_token_count),
            good._replace(codes=good.codes - 100),
            good._replace(request=good.request[:1]),
            good._replace(vectors=good.vectors[:, :, :5].copy()),
            random_histories(network, [SMALL.history + 1]),
        ):
            self.assertRaises((IndexError, ValueError), engine.encode, bad)
        for row in (-1, ITEMS):
            self.assertRaises(IndexError, engine.score, engine.encode(good), np.full((2, 1), row))


class CompiledWithoutAvx2(Compiled):
    def setUp(self):
        from tigon_models.kernels.linear import allow_avx2

        allow_avx2(False)
        self.addCleanup(allow_avx2, True)


@needs_gpu
@unittest.skipUnless(onnx_has_cuda(), "needs onnx and onnxruntime-gpu")
class OnnxCuda(Parity, unittest.TestCase):
    device = "cuda"
    tolerance = 1e-2  # ONNX Runtime multiplies in TF32

    @staticmethod
    def open(config):
        return open_onnx(config, "cuda")
