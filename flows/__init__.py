"""One thin Prefect flow per DVC stage. `python -m flows STAGE` runs one."""

import os

from railfast.workspace import state

# Prefect reads these when it is imported. A user's own values win.
for name, value in {
    "PREFECT_HOME": str(state("prefect")),
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "300",
}.items():
    os.environ.setdefault(name, value)
