"""What a CPU can show of the GPU paths."""

import logging
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import faiss
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, RuntimeException

from tests.models.engines.test_parity import NETWORKS, saved
from tests.support.planted import open_ranker, query_after
from tests.support.random_networks import CAUSAL, random_generator, random_histories
from tigon_models.engines import cudnn
from tigon_models.engines.cuda_graphs import CudaGraphs
from tigon_models.engines.onnx import OnnxEngine
from tigon_models.engines.pytorch import TorchEngine, torch_device
from tigon_models.engines.sessions import CPU, CUDA, open_session
from tigon_models.errors import DeviceError
from tigon_models.search.gpu import gpu_search
from tigon_offline.export import graphs

FULL = "[ONNXRuntimeError] : 1 : FAIL : cuda_call.cc:129\nCUDA failure 2: out of memory ; GPU=0"


def without_cuda_kernels(folder):
    lines = Path(__file__).with_name("cuda_kernels.txt").read_text().splitlines()
    rows = (line.split() for line in lines if not line.startswith("#"))
    kernels = {(name, int(since), kind) for name, since, *kinds in rows for kind in kinds}
    needed = set()
    for path in folder.glob("*.onnx"):
        model = onnx.shape_inference.infer_shapes(onnx.load(path))
        graph, (opset,) = model.graph, model.opset_import
        types = {v.name: v.type.tensor_type.elem_type for v in [*graph.input, *graph.value_info]}
        types |= {v.name: v.type.tensor_type.elem_type for v in graph.output}
        types |= {weight.name: weight.data_type for weight in graph.initializer}
        for node in graph.node:
            if node.op_type != "Constant":  # ONNX Runtime turns these into weights
                since = onnx.defs.get_schema(node.op_type, opset.version).since_version
                kind = onnx.TensorProto.DataType.Name(types[node.input[node.op_type == "Where"]])
                needed.add((node.op_type, since, kind.lower()))
    assert len(needed) > 10
    return needed - kernels


@pytest.mark.parametrize("config", NETWORKS)
def test_each_node_of_each_graph_has_a_cuda_kernel(config):
    assert not without_cuda_kernels(saved(config)[0])


def test_a_later_opset_would_leave_the_gpu(tmp_path, monkeypatch):
    monkeypatch.setattr(graphs, "OPSET", 20)
    generator, _ = random_generator()
    graphs.export_graphs(generator, random_histories(generator.network, [4, 2]), tmp_path)
    assert ("Equal", 19, "int64") in without_cuda_kernels(tmp_path)


@pytest.fixture
def cuda_session(monkeypatch):
    """Make ONNX Runtime claim CUDA, and return what it calls to open a session there."""
    real, on_gpu = onnxruntime.InferenceSession, MagicMock()
    on_gpu.return_value.get_providers.return_value = [CUDA, CPU]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None, raising=False)
    monkeypatch.setattr(
        onnxruntime,
        "InferenceSession",
        lambda *args, **options: (on_gpu if CUDA in options["providers"] else real)(
            *args, **options
        ),
    )
    return on_gpu


def test_a_full_gpu_is_one_line_and_auto_takes_the_cpu(cuda_session, story_model, caplog):
    assert not issubclass(Fail, RuntimeError)
    directory, cuda_session.side_effect = story_model(), Fail(FULL)
    with pytest.raises(DeviceError, match=r"^device cuda: CUDA failure 2: out of memory$"):
        open_ranker(directory, engine="onnx", device="cuda")
    with caplog.at_level(logging.INFO, "tigon"):
        ranker = open_ranker(directory, engine="onnx", device="auto")
    assert "device auto takes the CPU (device cuda: CUDA failure 2" in caplog.text
    assert len(ranker.recommend(query_after("alder-printer")).items) == 10


def test_a_gpu_that_fills_later_is_one_line_in_both_engines(cuda_session, monkeypatch):
    folder, generator, _ = saved(CAUSAL)
    histories = random_histories(generator.network, [3])
    arena = "bfc_arena.cc:376\nFailed to allocate memory for requested buffer of size 9"
    cuda_session.return_value.run_with_iobinding.side_effect = RuntimeException(arena)
    with pytest.raises(DeviceError, match=r"^device cuda: Failed to allocate memory .* 9$"):
        OnnxEngine(folder, generates=True, device="cuda", threads=1).encode(histories)
    full = MagicMock(side_effect=torch.OutOfMemoryError("CUDA out of memory.\nSee the manual."))
    monkeypatch.setattr(generator.network, "encode", full)
    with pytest.raises(DeviceError, match=r"^device cuda: CUDA out of memory\.$"):
        TorchEngine(generator).encode(histories)


def test_two_cudnns_are_refused_with_the_remedy(cuda_session, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(cudnn, "BUILDS", ("cudnn-one", "cudnn-other"))  # whatever is installed
    for build in cudnn.BUILDS:
        assert torch_device("auto") == "cuda"
        folder = tmp_path / build / f"{build.replace('-', '_')}-9.1.dist-info"
        folder.mkdir(parents=True)
        (folder / "METADATA").write_text(f"Name: {build}\nVersion: 9.1\n")
        monkeypatch.syspath_prepend(folder.parent)
    with pytest.raises(DeviceError, match=r"over each other.*\[cpu,train\]"):
        torch_device("auto")
    with pytest.raises(DeviceError, match="over each other"):
        open_session(tmp_path / "encode.onnx", device="cuda", threads=1)
    assert torch_device("cpu") == "cpu"


def test_faiss_gets_little_scratch_and_leaves_a_full_gpu(monkeypatch, caplog):
    scratch, vectors = [], np.eye(4, dtype=np.float32)
    resources = SimpleNamespace(setTempMemory=scratch.append)

    def to_gpu(given, device, index):
        assert given is resources
        assert scratch[-1] <= 64 << 20  # it must be set before its first use
        return index

    monkeypatch.setattr(faiss, "get_num_gpus", lambda: 1)
    monkeypatch.setattr(faiss, "StandardGpuResources", lambda: resources, raising=False)
    monkeypatch.setattr(faiss, "index_cpu_to_gpu", to_gpu, raising=False)
    assert gpu_search(vectors).shortlist(vectors[2], 1)[0] == 2
    monkeypatch.setattr(faiss, "index_cpu_to_gpu", MagicMock(side_effect=RuntimeError("no\nroom")))
    assert gpu_search(vectors) is None
    assert "FAISS can't use the GPU: no room" in caplog.text


def test_two_engines_never_capture_at_once(monkeypatch):
    both, met = threading.Barrier(2), []

    @contextmanager
    def capture(*_, **__):
        try:
            both.wait(0.2)
            met.append(True)
        except threading.BrokenBarrierError:
            met.append(False)
        yield

    for name in ("Stream", "stream", "current_stream", "CUDAGraph"):
        monkeypatch.setattr(torch.cuda, name, MagicMock())
    monkeypatch.setattr(torch.cuda, "graph", capture)
    job = "double", lambda x: [2 * x], [torch.ones(1)]
    threads = [threading.Thread(target=CudaGraphs().run, args=job) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert met == [False, False]
