"""A detector as an ONNX or OpenVINO file."""

import io
import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from railfast.errors import RailfastError
from railfast.inference.exported import FILES
from railfast.models.catalogue import Variant
from railfast.models.detector import Detector, as_input

OPSET = 17
DECODING = r"^/[^/]+$"  # nodes outside every layer; pixel coordinates need more than 8 bits


class _FromBytes(nn.Module):
    def __init__(self, model: Detector) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        return self.model.predict(as_input(image, image.device))


def _traced_shape(graph: Any) -> list[int]:
    return list(graph.original_node.output().type().sizes())


def _transpose_matrices(graph: Any, x: Any) -> Any:
    *batch, rows, columns = range(len(_traced_shape(graph)))
    return graph.op("Transpose", x, perm_i=[*batch, columns, rows])


def _unflatten(graph: Any, x: Any, *_: Any) -> Any:
    return graph.op("Reshape", x, graph.op("Constant", value_t=torch.tensor(_traced_shape(graph))))


# The exporter lacks the first, and its own second loses the rank, which later operations need.
torch.onnx.register_custom_op_symbolic("aten::mT", _transpose_matrices, OPSET)
torch.onnx.register_custom_op_symbolic("aten::unflatten", _unflatten, OPSET)


def to_onnx(model: Detector, variant: Variant, example: np.ndarray, file: Path) -> None:
    """`example` is one padded photo, (1, size, size, 3)."""
    names: dict[str, Any] = {"input_names": ["image"], "output_names": ["boxes", "scores"]}
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad():
            arguments = (torch.from_numpy(example),)
            torch.onnx.export(
                _FromBytes(model).eval(),
                arguments,
                file,
                opset_version=OPSET,
                dynamo=False,
                **names,
            )
    except RuntimeError as error:
        cause = str(error).partition("\n")[0][:200]
        raise RailfastError(f"{variant.name} cannot be exported: {cause}") from error


def _save(model: Any, folder: Path) -> None:
    import openvino

    openvino.save_model(model, folder / FILES["openvino"][0], compress_to_fp16=False)


def _read(onnx: Path, variant: Variant) -> Any:
    import openvino

    try:
        # Unlike `read_model`, this joins SiLU's two operations, so that INT8 can fuse them.
        return openvino.convert_model(onnx)
    except Exception as error:  # its errors have no base class
        cause = str(error).strip().rpartition("\n")[2].lstrip("- ")
        raise RailfastError(
            f"OpenVINO cannot run {variant.name} ({cause}). Export it to onnx instead."
        ) from error


def to_openvino(onnx: Path, variant: Variant, folder: Path) -> None:
    _save(_read(onnx, variant), folder)


def quantisations(
    onnx: Path, variant: Variant, examples: Sequence[np.ndarray], folder: Path
) -> Iterator[str]:
    """Writes ever more cautious INT8 models into `folder`, yielding what each leaves in floats."""
    import nncf

    nncf.set_log_level(logging.ERROR)
    # Rounding would reorder DHSA's sorts.
    sorting = [f".*/{re.escape(k)}/.*" for k, m in variant.modules.items() if m.block == "dhsa"]
    # CPUs without VNNI overflow on 8-bit weights, and would not score as the export was verified.
    portable = nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE)
    heads = r".*/heads?[./].*"
    attempts = {
        "box decoding": ([], []),
        "the heads": ([heads], []),
        "the heads and depthwise layers": ([heads], ["GroupConvolution"]),
    }
    for spared, (patterns, types) in attempts.items():
        ignored = nncf.Scope(patterns=[DECODING, *sorting, *patterns], types=types, validate=False)
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # its progress bars
            quantised = nncf.quantize(
                _read(onnx, variant),
                nncf.Dataset(examples),
                preset=nncf.QuantizationPreset.MIXED,
                subset_size=len(examples),
                ignored_scope=ignored,
                advanced_parameters=portable,
            )
        _save(quantised, folder)
        yield spared
