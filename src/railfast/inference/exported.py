"""An ONNX or OpenVINO export as a predictor. Nothing here needs PyTorch."""

from pathlib import Path

from railfast.errors import RailfastError
from railfast.inference.predictor import Network, Predictor
from railfast.parallel import core_count
from railfast.storage import read_record

MANIFEST = "railfast.json"
FILES = {"onnx": ("model.onnx",), "openvino": ("model.xml", "model.bin")}
PROVIDERS = ("TensorrtExecutionProvider", "CUDAExecutionProvider", "CPUExecutionProvider")


def _onnx_network(file: Path) -> Network:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = core_count(), 3
    # Idle threads would otherwise spin on the cores that decode the next photo.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    installed = [name for name in PROVIDERS if name in onnxruntime.get_available_providers()]
    session = onnxruntime.InferenceSession(file, options, installed)
    return lambda squares: session.run(None, {"image": squares})


def _openvino_network(file: Path) -> Network:
    import openvino

    # Left alone, it computes in bfloat16 on some CPUs, which is not what was verified.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": core_count()}
    compiled = openvino.Core().compile_model(file, "CPU", settings)
    return lambda squares: compiled(squares).to_tuple()


def open_network(folder: Path, kind: str) -> Network:
    opener = {"onnx": _onnx_network, "openvino": _openvino_network}[kind]
    try:
        return opener(folder / FILES[kind][0])
    except Exception as error:  # neither runtime has a base class for its errors
        cause = " ".join(str(error).split())[-200:]
        raise RailfastError(f"The export in {folder} cannot be loaded: {cause}") from error


def load_export(folder: Path) -> Predictor:
    manifest = read_record(folder / MANIFEST)
    plain = ("size", "needs_nms", "threshold", "alarm_threshold", "synthetic")
    return Predictor(
        open_network(folder, manifest["format"]),
        classes=tuple(manifest["classes"]),
        defects=tuple(manifest["defects"]),
        **{key: manifest[key] for key in plain},
    )
