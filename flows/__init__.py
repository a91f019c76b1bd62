"""One thin Prefect flow per DVC stage. `python -m flows STAGE` runs one."""

import os

from railfast.workspace import prefect_settings

# Prefect reads these when it is imported. A user's own values win.
os.environ.update(prefect_settings() | os.environ)
