"""Running a peer's Python offline, in its own environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from matplotlib.font_manager import findfont

from railfast.parallel import core_count


def offline_environment(folder: Path) -> dict[str, str]:
    # Without this font in its settings folder, Ultralytics would download one.
    (folder / "Ultralytics").mkdir(exist_ok=True)
    shutil.copy(findfont("DejaVu Sans"), folder / "Ultralytics" / "Arial.ttf")
    return os.environ | {
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_CONFIG_DIR": str(folder),
        "OMP_NUM_THREADS": str(core_count()),
    }


def run_peer(python: Path, arguments: list[object], folder: Path) -> None:
    command, environment = [str(word) for word in (python, *arguments)], offline_environment(folder)
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
