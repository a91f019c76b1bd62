"""The parity table: each export's mAP50:95 on validation, less PyTorch's.

uv run python benchmarks/exports.py RUN [RUN ...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from railfast.errors import RailfastError
from railfast.hardware import prepare_process
from railfast.shipping.export import ExportOptions, export

KINDS = {
    "ONNX": ExportOptions("onnx"),
    "OpenVINO": ExportOptions("openvino"),
    "INT8": ExportOptions("openvino", int8=True),
}

if __name__ == "__main__":
    prepare_process()
    for run in map(Path, sys.argv[1:]):
        print(run.name)
        for kind, options in KINDS.items():
            with TemporaryDirectory() as scratch:
                try:
                    manifest = export(run, Path(scratch, "export"), options)
                except RailfastError as error:
                    print(f"  {kind}: {error}", flush=True)
                    continue
            scores = manifest["validation"]
            expected = scores["pytorch_map50_95"]
            print(
                f"  {kind}: {scores['map50_95'] - expected:+.5f} from {expected:.3f}, "
                f"{manifest['size_kb']:,} KB, with {scores['kept_in_floats']} in floats",
                flush=True,
            )
