"""From a finished run to a verified export, and from a study to its champion."""
