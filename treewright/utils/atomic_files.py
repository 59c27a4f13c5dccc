"""Writing a file completely or not at all."""

from pathlib import Path


def write_atomically(file: Path, content: bytes) -> None:
    """Write `content` to `file` atomically, through a temporary file and a rename."""
    file.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = file.with_name(f".{file.name}.part")
    try:
        temporary_path.write_bytes(content)
        temporary_path.replace(file)
    except OSError as error:
        temporary_path.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, file) from None
