"""An ONNX or OpenVINO export as a predictor. Nothing here needs PyTorch."""

import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from railfast.errors import RailfastError
from railfast.inference.predictor import Network, Predictor
from railfast.parallel import core_count
from railfast.storage import read_record

MANIFEST = "railfast.json"
FILES = {"onnx": ("model.onnx",), "openvino": ("model.xml", "model.bin")}
PROVIDERS = ("TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider")


def _onnx_network(callers: int, graph: bytes) -> Network:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = core_count() // callers, 3
    # Idle threads would otherwise spin on the cores that decode the next photo.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    installed = [name for name in PROVIDERS if name in onnxruntime.get_available_providers()]
    session = onnxruntime.InferenceSession(graph, options, installed)
    return lambda squares: session.run(None, {"image": squares})


def _openvino_network(callers: int, graph: bytes, weights: bytes) -> Network:
    import openvino

    settings = {
        # Left alone, it computes in bfloat16 on some CPUs, which is not what was verified.
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": core_count(),
        "NUM_STREAMS": str(callers),
    }
    core, own = openvino.Core(), threading.local()
    compiled = core.compile_model(core.read_model(graph, weights), "CPU", settings)

    def network(squares: np.ndarray) -> tuple[np.ndarray, ...]:
        if not hasattr(own, "request"):  # one request serves one thread
            own.request = compiled.create_infer_request()
        return tuple(own.request.infer(squares, share_inputs=True).values())

    if callers > 1:  # it can deadlock if two threads make its first call
        network(np.zeros(compiled.input().shape, np.uint8))
    return network


def networks_in(folder: Path, kind: str) -> Callable[[int], Network]:
    """Given how many threads will call it at once, the network that shares the cores among them."""
    opener: Any = {"onnx": _onnx_network, "openvino": _openvino_network}[kind]
    contents = [(folder / file).read_bytes() for file in FILES[kind]]  # the folder may be temporary

    @cache
    def network_for(callers: int) -> Network:
        try:
            return opener(callers, *contents)
        except Exception as error:  # neither runtime has a base class for its errors
            cause = " ".join(str(error).split())[-200:]
            raise RailfastError(f"The export in {folder} cannot be loaded: {cause}") from error

    return network_for


def load_export(folder: Path) -> Predictor:
    manifest = read_record(folder / MANIFEST)
    network_for = networks_in(folder, manifest["format"])
    plain = ("size", "needs_nms", "threshold", "alarm_threshold", "synthetic")
    return Predictor(
        network_for(1),
        network_for=network_for,
        classes=tuple(manifest["classes"]),
        defects=tuple(manifest["defects"]),
        **{key: manifest[key] for key in plain},
    )
