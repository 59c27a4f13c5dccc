"""Files on a local disk or an object store, through `pyarrow.fs`."""

import hashlib
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, urlsplit

from pyarrow import ArrowException, fs

from treewright.utils.errors import TreewrightError
from treewright.utils.redaction import redact_secrets

_BLOCK_SIZE = 1 << 20


class StorageError(TreewrightError):
    """A file cannot be read or written."""


@dataclass(frozen=True)
class Location:
    """A file or directory. `uri` reopens it in any process; `str()` omits credentials, for use in messages."""

    root: str  # a URI of the file system, with its options; "" for the local disk
    path: str

    @staticmethod
    def from_uri(uri: str | Path) -> "Location":
        uri = str(uri)
        if "://" not in uri:
            return Location("", os.path.abspath(os.path.expanduser(uri)))
        filesystem, path = _connect(uri)
        return Location("" if filesystem.type_name == "local" else uri, path.rstrip("/"))

    @property
    def local(self) -> bool:
        return not self.root

    @property
    def system(self) -> Any:
        return fs.LocalFileSystem() if self.local else _connect(self.root)[0]

    @property
    def uri(self) -> str:
        if self.local:
            return self.path
        parts = urlsplit(self.root)
        # pyarrow's path includes the bucket.
        path = quote(self.path.removeprefix(parts.netloc.rpartition("@")[2]), safe="/*")
        return f"{parts.scheme}://{parts.netloc}{path}{'?' if parts.query else ''}{parts.query}"

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> "Location":
        return Location(self.root, self.path.rpartition("/")[0] or "/")

    def __truediv__(self, name: str) -> "Location":
        return Location(self.root, f"{self.path.rstrip('/')}/{name}")

    def __str__(self) -> str:
        """Without credentials or options, which may change while the file stays the same."""
        if self.local:
            return self.path
        parts = urlsplit(self.uri)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def __repr__(self) -> str:
        return f"Location({self})"

    def is_file(self) -> bool:
        with self._translate_errors("read"):
            return bool(self.system.get_file_info(self.path).is_file)

    def get_identity(self) -> Hashable:
        """Return a key that is equal for all paths of one file, including symbolic and hard links."""
        if not self.local:
            return str(self)
        try:
            status = os.stat(self.path)
        except OSError:
            return os.path.realpath(self.path)
        return status.st_dev, status.st_ino

    def children(self, recursive: bool = False) -> list["Location"]:
        """Return this directory's entries sorted by path; empty if it does not exist."""
        with self._translate_errors("list"):
            file_infos = self.system.get_file_info(
                fs.FileSelector(self.path, allow_not_found=True, recursive=recursive)
            )
        return [Location(self.root, path) for path in sorted(info.path for info in file_infos)]

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        with self._translate_errors("read"), self.system.open_input_stream(self.path, compression=None) as stream:
            yield stream

    def read(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    def sha256(self) -> str:
        digest = hashlib.sha256()
        with self.open() as stream:
            while block := stream.read(_BLOCK_SIZE):
                digest.update(block)
        return digest.hexdigest()

    @contextmanager
    def create(self) -> Iterator[BinaryIO]:
        """Open a stream for an atomic write: the file appears only when the stream closes without an error."""
        temporary_file = self.parent / f".{uuid.uuid4().hex}.part"
        with self._translate_errors("write"):
            if self.local:
                os.makedirs(self.parent.path, exist_ok=True)
            try:
                with self.system.open_output_stream(
                    temporary_file.path, compression=None, buffer_size=_BLOCK_SIZE
                ) as stream:
                    yield stream
                self.system.move(temporary_file.path, self.path)
            except BaseException:
                temporary_file.remove_file()
                raise

    def write(self, data: bytes) -> None:
        with self.create() as stream:
            stream.write(data)

    def copy_to(self, target: "Location") -> None:
        with self.open() as source, target.create() as stream:
            shutil.copyfileobj(source, stream, _BLOCK_SIZE)

    @contextmanager
    def as_local(self) -> Iterator[Path]:
        """Yield a local path: this file, or a temporary copy with the same name. Errors name the original."""
        if self.local:
            yield Path(self.path)
            return
        with tempfile.TemporaryDirectory(prefix="treewright-") as directory:
            local_copy = Path(directory, self.name)
            self.copy_to(Location.from_uri(local_copy))
            try:
                yield local_copy
            except TreewrightError as error:
                error.args = (str(error).replace(str(local_copy), str(self)),)
                raise

    def remove_file(self) -> None:
        with suppress(OSError):
            self.system.delete_file(self.path)

    def remove_directory(self) -> None:
        with suppress(OSError):
            self.system.delete_dir(self.path)

    @contextmanager
    def _translate_errors(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ArrowException) as error:
            error_number = getattr(error, "errno", None)
            cause = os.strerror(error_number) if error_number else redact_secrets(str(error))
            fix = "check that the place is writable and has room" if verb == "write" else "check the path"
            raise StorageError(f"{self}: cannot {verb} it ({cause}); {fix}") from None


@cache
def _connect(uri: str) -> tuple[Any, str]:
    try:
        # A saved model has its corpus's password redacted. The environment's credentials are used instead.
        filesystem, path = fs.FileSystem.from_uri(re.sub(r"://[^/:]*:\*\*\*@", "://", uri))
    except (OSError, ImportError, ValueError, ArrowException) as error:
        redacted_uri = redact_secrets(uri).partition("?")[0]
        raise StorageError(
            f"{redacted_uri}: cannot open it ({redact_secrets(str(error))}); "
            "give a path, or an s3://, gs:// or hdfs:// URI"
        ) from None
    return filesystem, path
