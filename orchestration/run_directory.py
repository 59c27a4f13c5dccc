"""The directory of a run or sweep: selecting the one to resume, and persisting its state."""

import itertools
import json
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

import treewright.models
from treewright.models.config import Recipe
from treewright.models.serialization.model_card import get_class_names
from treewright.orchestration.run_sync import RunSync
from treewright.plugins.loader import Plugin
from treewright.preprocessing.config import SplitName
from treewright.utils.atomic_files import write_atomically
from treewright.utils.errors import TreewrightError
from treewright.utils.hashing import hash_file, hash_json
from treewright.utils.paths import get_home_directory
from treewright.utils.redaction import redact_secrets
from treewright.utils.storage import Location

SHARDS_TAG = "shards"  # model version tag: digests of the split URIs, since the URIs may contain passwords


class RunDirectory:
    """A run's directory. `state` contains what resuming needs: the MLflow run id, shards and results so far."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.state_file = path / "run.json"
        self.checkpoints = path / "checkpoints"
        self.lock = FileLock(path / "lock", blocking=False)  # the OS releases it when the process dies
        self.state: dict[str, Any] = {}
        self.mirror: RunSync | None = None
        self.reload()

    def reload(self) -> None:
        self.state = json.loads(self.state_file.read_bytes()) if self.state_file.exists() else {}

    def save_state(self, **values: Any) -> None:
        """Merge `values` into `state` and write it to `state_file` atomically."""
        self.state |= values
        write_atomically(self.state_file, json.dumps(self.state, indent=1).encode())

    def stored(self, path: Path) -> str | None:
        """Sync, and return the URI of `path` under `tracking.storage`; None if that is unset or unreachable."""
        if self.mirror and self.mirror.update():
            return str(self.mirror.copy / path.relative_to(self.path).as_posix())
        return None

    def finish(self) -> None:
        """Mark the run as finished and delete its checkpoints."""
        self.save_state(finished=True)
        shutil.rmtree(self.checkpoints, ignore_errors=True)


def list_run_directories() -> list[RunDirectory]:
    return [RunDirectory(file.parent) for file in sorted(get_home_directory().glob("runs/*/run.json"))]


@contextmanager
def acquire_run_directory(name: str, identity: Any, storage: str | None = None) -> Iterator[RunDirectory]:
    """Yield the first unfinished, unlocked run directory for `identity`, locked for the duration of the block.

    If `storage` is set, the directory is synced to it, and restored from a copy that another machine uploaded.
    """
    if (
        storage
        and (storage_location := Location.from_uri(storage)).local
        and Path(storage_location.path).resolve() == (get_home_directory() / "runs").resolve()
    ):
        raise TreewrightError(f"tracking.storage: runs are in {storage} already; name another place for their copies")
    name_prefix = "-".join([*re.findall(r"\w+", name[:40]), hash_json(redact_secrets(identity))[:12]])
    for attempt in itertools.count(1):
        run_directory = RunDirectory(get_home_directory() / "runs" / f"{name_prefix}-{attempt}")
        if storage:
            run_directory.mirror = RunSync(run_directory.path, Location.from_uri(storage) / run_directory.path.name)
            remote_state_file = run_directory.mirror.copy / run_directory.state_file.name
            if remote_state_file.is_file() and json.loads(remote_state_file.read()).get("finished"):
                continue
        run_directory.path.mkdir(parents=True, exist_ok=True)
        try:
            run_directory.lock.acquire()
        except Timeout:
            continue
        try:
            run_directory.reload()
            if not run_directory.state.get("finished"):
                with run_directory.mirror.kept() if run_directory.mirror else nullcontext():
                    run_directory.reload()
                    yield run_directory
                return
        finally:
            run_directory.lock.release()


def compute_code_digests(recipes: Iterable[Recipe]) -> list[str]:
    """Return digests of what determines the weights besides config and shards: code, plug-ins and initial weights."""
    recipes = list(recipes)
    weight_files = {Path(recipe.model.word_vectors) for recipe in recipes if recipe.model.word_vectors}
    weight_files.update(file for recipe in recipes for file in recipe.model.list_pretrained_files())
    plugin_names = {entry for recipe in recipes for entry in get_class_names(recipe).items()}
    plugin_digests = {plugin.digest for key, name in plugin_names if (plugin := Plugin.from_name(name, key))}
    return sorted([hash_model_code(), *map(hash_file, weight_files), *plugin_digests])


def hash_model_code() -> str:
    return hash_json(sorted(map(hash_file, Path(treewright.models.__file__).parent.rglob("*.py"))))


def get_shard_keys(shards: Mapping[SplitName, str]) -> list[str]:
    """Return the content key of each split's shards, which is independent of their location."""
    return [Location.from_uri(uri).name for uri in shards.values()]
