"""Opens a bundle's network on the engine and the device asked for."""

import logging
from importlib.util import find_spec

from tigon_models.bundle.files import Bundle
from tigon_models.engines.base import DeviceName, Engine, EngineName
from tigon_models.errors import DeviceError

logger = logging.getLogger("tigon")


def open_engine(bundle: Bundle, engine: EngineName, device: DeviceName, threads: int) -> Engine:
    if engine == "auto":
        only_torch = find_spec("onnxruntime") is None and find_spec("torch") is not None
        engine = "torch" if only_torch else "onnx"
    open_on = _open_torch if engine == "torch" else _open_onnx
    try:
        opened = open_on(bundle, "cuda" if device == "auto" else device, threads)
    except DeviceError as error:
        if device != "auto":
            raise
        logger.info("device auto takes the CPU (%s)", error)
        opened = open_on(bundle, "cpu", threads)
    logger.info("version %s runs on engine %s, device %s", bundle.version, engine, opened.device)
    return opened


def _open_torch(bundle: Bundle, device: DeviceName, threads: int) -> Engine:
    from tigon_models.engines.pytorch import TorchEngine

    manifest = bundle.manifest
    codes = bundle.array("codes")[: manifest.warm_count]
    return TorchEngine.load(
        bundle.path, manifest.network, manifest.dimensions, codes, device=device, threads=threads
    )


def _open_onnx(bundle: Bundle, device: DeviceName, threads: int) -> Engine:
    from tigon_models.engines.onnx import CompiledEngine, OnnxEngine

    manifest, network = bundle.manifest, bundle.manifest.network
    if device == "cpu" and network.backbone == "causal":
        codes = bundle.array("codes")[: manifest.warm_count]
        return CompiledEngine(bundle.path, network, manifest.dimensions, codes, threads=threads)
    return OnnxEngine(bundle.path, generates=network.sid_head, device=device, threads=threads)
