"""What the cases share: a work folder, the peers' environment, and timed commands."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.peers import offline_environment

PEERS = (
    *("ultralytics==8.4.190", "torch==2.14.1"),  # its export fails on later versions of torch
    *("openvino", "nncf", "onnx", "onnxslim", "hotcoco", "pycocotools"),
)
PROGRAMS = Path(sys.executable).parent
PEER_SCRIPT = Path(__file__).with_name("peer.py")
# A small process of its own, since a command's peak memory counts from its parent's.
STOPWATCH = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[2:], check=True)
megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
print(time.perf_counter() - started, megabytes, file=open(sys.argv[1], "w"))
"""


class Row(NamedTuple):
    work: str
    peer: str
    ours: str
    ratio: str = ""


class Timing(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the largest process

    def __str__(self) -> str:
        return f"{self.seconds:.{1 if self.seconds < 100 else 0}f} s, {self.megabytes:,.0f} MB"


def times(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 10 else 0}f}×"


@dataclass(frozen=True)
class Bench:
    data: Path
    split: Path
    work: Path
    epochs: int

    def __post_init__(self) -> None:
        self.work.mkdir(parents=True, exist_ok=True)
        if not (peers := self.work / "peers").exists():
            subprocess.run(["uv", "venv", "-q", "-p", sys.executable, peers], check=True)
            install = ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", peers, *PEERS]
            subprocess.run(install, check=True)

    def fresh(self, name: str) -> Path:
        shutil.rmtree(self.work / name, ignore_errors=True)
        return self.work / name

    def environment(self) -> dict[str, str]:
        return os.environ | {"PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"}

    def timed(
        self, *command: object, folder: Path | None = None, environment: Any = None
    ) -> Timing:
        log, figures = self.work / "last.log", self.work / "last.timing"
        with log.open("w") as output:
            done = subprocess.run(
                [sys.executable, "-Sc", STOPWATCH, figures, *map(str, command)],
                cwd=folder or self.work,
                env=environment or self.environment(),
                stdout=output,
                stderr=output,
            )
        if done.returncode:
            sys.exit(log.read_text()[-3000:])
        return Timing(*map(float, figures.read_text().split()))

    def railfast(self, *words: object) -> Timing:
        return self.timed("railfast", *words)

    def peer(self, job: str, **settings: object) -> tuple[Timing, Any]:
        """Runs that function of peer.py in the peers' environment, and gives its result too."""
        python, given = self.work / "peers/bin/python", json.dumps(settings, default=str)
        environment = offline_environment(self.work)
        timing = self.timed(python, "-P", PEER_SCRIPT, job, given, environment=environment)
        return timing, json.loads((self.work / "peer.json").read_text())
