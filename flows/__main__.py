"""Runs the stage named on the command line."""

import sys
from contextlib import nullcontext
from importlib import import_module

from flows.support.server import shared_server
from railfast.startup import entry_point

if __name__ == "__main__":
    stage = sys.argv[1]
    with entry_point(), nullcontext() if stage == "check" else shared_server():
        try:
            getattr(import_module(f"flows.{stage}"), stage)()
        except KeyboardInterrupt:
            sys.exit("Stopped. `dvc repro` will go on from here.")
