"""The `clean` command: deletes reproducible files, never a trained model or an MLflow record."""

import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from filelock import Timeout

from treewright.orchestration.run_directory import SHARDS_TAG, list_run_directories
from treewright.orchestration.tracking.runs import (
    create_mlflow_client,
    get_default_store_path,
    resolve_tracking_uri,
    translate_mlflow_errors,
)
from treewright.utils.errors import TreewrightError
from treewright.utils.hashing import hash_json
from treewright.utils.paths import get_home_directory

WRITE_GRACE_SECONDS = 600  # a job may still be writing to an incomplete directory modified this recently


@dataclass(frozen=True)
class CleanResult:
    removed: list[Path]
    bytes: int


def clean(days: float = 7, *, dry_run: bool = False) -> CleanResult:
    """Delete shards, checkpoints and downloaded model copies that have been unused for `days` days.

    Files that an active run or a registered model uses are retained.
    """
    if not days >= 0:
        raise TreewrightError(f"days is {days}; pass 0 or more")
    cutoff = time.time() - days * 86400
    protected_digests = _get_registered_shard_digests()
    paths_to_delete: list[Path] = []
    with ExitStack() as locks:  # prevents a run from resuming from a checkpoint that is about to be deleted
        for run_directory in list_run_directories():
            try:
                if run_directory.checkpoints.exists() and _get_latest_mtime(run_directory.path) < cutoff:
                    locks.enter_context(run_directory.lock)
                    paths_to_delete.append(run_directory.checkpoints)
                else:
                    with run_directory.lock:
                        pass
                in_use = run_directory.state_file.stat().st_mtime >= cutoff
            except Timeout:
                in_use = True
            if in_use:
                protected_digests |= set(run_directory.state.get("shards", ()))
        for path, is_complete in _list_cache_directories():
            path_cutoff = cutoff if is_complete else min(cutoff, time.time() - WRITE_GRACE_SECONDS)
            if hash_json(str(path)) not in protected_digests and _get_latest_mtime(path) < path_cutoff:
                paths_to_delete.append(path)
        total_bytes = sum(file.stat().st_size for path in paths_to_delete for file in path.rglob("*") if file.is_file())
        for path in () if dry_run else paths_to_delete:
            shutil.rmtree(path)
    return CleanResult(paths_to_delete, total_bytes)


def _list_cache_directories() -> Iterator[tuple[Path, bool]]:
    """Yield each deletable directory, and whether it has been completely written."""
    for split_directory in sorted(get_home_directory().glob("shards/[!.]*/*/")):
        yield split_directory, (split_directory / "manifest.json").exists()
    for directory in sorted(get_home_directory().glob("downloads/*/")):
        yield directory, (directory / "model.json").exists()
    for directory in sorted(
        [*get_home_directory().glob("shards/.staging-*/"), *get_home_directory().glob("received/*/")]
    ):
        yield directory, False


def _get_latest_mtime(directory: Path) -> float:
    try:
        return max(path.stat().st_mtime for path in (directory, *directory.rglob("*")) if path.name != "lock")
    except FileNotFoundError:  # a file was removed during the scan
        return time.time()


def _get_registered_shard_digests() -> set[str]:
    store_uris = {resolve_tracking_uri(), f"sqlite:///{get_default_store_path()}"}
    if not get_default_store_path().exists():
        store_uris.remove(f"sqlite:///{get_default_store_path()}")
    shard_digests: set[str] = set()
    for store_uri in store_uris:
        client, page_token = create_mlflow_client(store_uri), None
        with translate_mlflow_errors("list the registered models", store_uri):
            while True:
                page = client.search_model_versions(max_results=1000, page_token=page_token)
                shard_digests.update(key for version in page for key in version.tags.get(SHARDS_TAG, "").split())
                if not (page_token := page.token):
                    break
    return shard_digests
