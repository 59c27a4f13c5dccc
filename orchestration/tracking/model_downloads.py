"""The local cache of remote models."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from treewright.models.serialization.model_card import CARD_FILE, MODEL_FILES, ModelError
from treewright.utils.hashing import hash_file, hash_json
from treewright.utils.paths import get_home_directory
from treewright.utils.safe_defaults import apply_safe_defaults
from treewright.utils.storage import Location

MODEL_IN_PYFUNC = "artifacts/model"


def cache_download(fetch: Callable[[Path], Path]) -> Path:
    """Cache a model under TREEWRIGHT_HOME by content digest, and return its directory.

    `fetch` receives an empty directory, creates the model directory inside it and returns that path.
    """
    cache_directory = get_home_directory() / "downloads"
    cache_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_directory) as temporary_directory:
        fetched_directory = fetch(Path(temporary_directory))
        model_directory = (
            cache_directory
            / hash_json([hash_file(file) for file in sorted(fetched_directory.rglob("*")) if file.is_file()])[:16]
        )
        with suppress(OSError):  # already cached
            fetched_directory.rename(model_directory)
    os.utime(model_directory)  # `clean` reads the mtime as the time of last use
    return model_directory


def download_from_store(uri: str) -> Path:
    """Download the model directory, or MLflow pyfunc directory, at the object store `uri`. Return the local path."""
    apply_safe_defaults()
    location = Location.from_uri(uri)
    source = next(
        (candidate for candidate in (location, location / MODEL_IN_PYFUNC) if (candidate / CARD_FILE).is_file()), None
    )
    if source is None:
        raise ModelError(
            f"{location}: no {CARD_FILE} here, so this is no model; give the `stored` URI that `train` printed"
        )

    def fetch(temporary_directory: Path) -> Path:
        for file in source.children():
            if file.name in MODEL_FILES:
                file.copy_to(Location.from_uri(temporary_directory / "model" / file.name))
        return temporary_directory / "model"

    return cache_download(fetch)
