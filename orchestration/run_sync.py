"""Syncs a run directory to an object store, so that a machine with an empty disk can resume the run."""

import json
import logging
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from treewright.utils.storage import Location, StorageError

logger = logging.getLogger(__name__)

SYNC_INTERVAL_SECONDS = 2.0
OWNER_FILE = ".owner"  # remote: the token of the local directory that owns the remote copy
SYNC_STATE_FILE = ".mirror.json"  # local: that token, and each file's mtime and size at upload


class RunSync:
    """Object stores have no locks, so the latest machine to start takes ownership, and any other stops uploading."""

    def __init__(self, directory: Path, remote: Location) -> None:
        self.directory, self.copy = directory, remote
        self._token = uuid4().hex
        self._uploaded: dict[str, list[int]] = {}
        self._lock = threading.Lock()
        self._warned = False

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Download the remote copy, then upload changes on a background thread so that training never blocks."""
        self._acquire_ownership()
        stop_event = threading.Event()

        def sync_periodically() -> None:
            while not stop_event.wait(SYNC_INTERVAL_SECONDS):
                self.update()

        threading.Thread(target=sync_periodically, daemon=True).start()
        try:
            yield
        finally:
            stop_event.set()
            self.update()

    def update(self) -> bool:
        """Upload changes and return whether that succeeded. Storage errors are logged, not raised."""
        with self._lock:
            try:
                self._upload_changes()
            except (StorageError, OSError) as error:
                if not self._warned:
                    logger.warning("%s. The work goes on in %s.", error, self.directory)
                self._warned = True
                return False
            self._warned = False
            return True

    def _acquire_ownership(self) -> None:
        owner_token, sync_state = self._read_owner_token(), {}
        with suppress(OSError, ValueError):
            sync_state = json.loads((self.directory / SYNC_STATE_FILE).read_bytes())
        if owner_token and owner_token == sync_state.get("token"):  # the local directory is the owner, so it is current
            self._token, self._uploaded = owner_token, sync_state["sent"]
        elif owner_token:
            logger.info("Fetching %s", self.copy)
            for path in self.directory.iterdir():
                if path.is_dir():
                    shutil.rmtree(path)
                elif path.name != "lock":
                    path.unlink()
        self._save_sync_state()
        (self.copy / OWNER_FILE).write(self._token.encode())  # also checks write access before training
        for file in self.copy.children(recursive=True):
            name = file.path.removeprefix(f"{self.copy.path}/")
            if _should_sync(name) and not (self.directory / name).exists() and file.is_file():
                file.copy_to(Location.from_uri(self.directory / name))
                self._uploaded[name] = _get_signature(self.directory / name)
        self._save_sync_state()

    def _upload_changes(self) -> None:
        # JSON files mark other files as complete, so they are read first and uploaded last, in mtime order.
        json_files = []
        for name, signature in self._list_changed_files():
            if name.endswith(".json"):
                content = (self.directory / name).read_bytes()
                if _get_signature(self.directory / name) != signature:
                    break
                json_files.append((name, signature, content))
        data_files = [(name, signature) for name, signature in self._list_changed_files() if not name.endswith(".json")]
        deleted_names = [name for name in self._uploaded if not (self.directory / name).exists()]
        if not (json_files or data_files or deleted_names):
            return
        if self._read_owner_token() != self._token:
            raise StorageError(f"{self.copy}: another machine has taken this run over")
        for name, signature in data_files:
            with suppress(FileNotFoundError):  # a checkpoint that is no longer needed
                (self.copy / name).write((self.directory / name).read_bytes())
                self._uploaded[name] = signature
        for name, signature, content in json_files:
            (self.copy / name).write(content)
            self._uploaded[name] = signature
        for name in deleted_names:
            (self.copy / name).remove_file()
            del self._uploaded[name]
        self._save_sync_state()

    def _list_changed_files(self) -> list[tuple[str, list[int]]]:
        signatures = {}
        for parent, _, files in os.walk(self.directory):
            for file in (Path(parent, name) for name in files):
                with suppress(FileNotFoundError):
                    if _should_sync(name := file.relative_to(self.directory).as_posix()):
                        signatures[name] = _get_signature(file)
        return sorted(
            (item for item in signatures.items() if self._uploaded.get(item[0]) != item[1]), key=lambda item: item[1]
        )

    def _read_owner_token(self) -> str | None:
        return (self.copy / OWNER_FILE).read().decode() if (self.copy / OWNER_FILE).is_file() else None

    def _save_sync_state(self) -> None:
        Location.from_uri(self.directory / SYNC_STATE_FILE).write(
            json.dumps({"token": self._token, "sent": self._uploaded}).encode()
        )


def _should_sync(name: str) -> bool:
    """Exclude the lock, temporary and hidden files. This also rejects path traversal such as `../x`."""
    return name != "lock" and not name.endswith(".draft") and not any(part[:1] in ("", ".") for part in name.split("/"))


def _get_signature(file: Path) -> list[int]:
    file_stat = file.stat()
    return [file_stat.st_mtime_ns, file_stat.st_size]
