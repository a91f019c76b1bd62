import subprocess
import sys
from pathlib import Path

DIES_WHILE_LOGGING = """
from flows.support import workers
from railfast.config import ComputeSettings

workers.share_cores = lambda *_: (1, 1)
with workers.worker_pool([], ComputeSettings()) as (pool, _, _):
    pool._subprocess_message_queue._wlock.acquire()  # as a worker killed in mid-write leaves it
"""


def test_a_stage_ends_although_a_worker_died_while_logging():
    command = [sys.executable, "-c", DIES_WHILE_LOGGING]
    assert subprocess.run(command, cwd=Path(__file__).parents[1], timeout=90).returncode == 0
