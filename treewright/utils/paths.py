"""The root directory of all files that treewright writes."""

import os
from pathlib import Path


def get_home_directory() -> Path:
    """Return TREEWRIGHT_HOME, or the platform's user data directory. The path is absolute and may not exist yet."""
    if configured_path := os.environ.get("TREEWRIGHT_HOME"):
        return Path(configured_path).expanduser().resolve()
    from platformdirs import user_data_path

    return user_data_path("treewright", appauthor=False)
