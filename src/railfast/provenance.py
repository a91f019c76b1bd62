"""What a result can be traced back to."""

import platform
import shutil
import subprocess
from importlib.metadata import version
from typing import Any


def _commit() -> str:
    if not shutil.which("git"):
        return "none"
    command = [
        "git",
        "describe",
        "--always",
        "--abbrev=12",
        "--exclude=*",
        "--dirty=, with changes",
    ]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or "none"


def provenance(data_hash: str) -> dict[str, Any]:
    versions = {name: version(name) for name in ("railfast", "torch", "albumentations")}
    versions["Python"] = platform.python_version()
    return {"commit": _commit(), "data_hash": data_hash, "versions": versions}
