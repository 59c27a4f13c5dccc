"""User-facing output: control character escaping and JSON Lines files."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from treewright.utils.errors import TreewrightError
from treewright.utils.redaction import redact_secrets

FilePath = str | os.PathLike[str]

# Control characters, characters that are invalid in XML, and bidirectional formatting characters.
_UNSAFE_CHARACTER = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def escape_control_characters(text: str, keep: str = "") -> str:
    """Replace each character that is unsafe in a terminal or in HTML, except those in `keep`, with its escape."""
    return _UNSAFE_CHARACTER.sub(lambda match: match[0] if match[0] in keep else ascii(match[0])[1:-1], text)


def format_json_line(record: object) -> str:
    # `backslashreplace` turns a lone surrogate into its JSON escape sequence.
    return json.dumps(record, ensure_ascii=False, default=str).encode(errors="backslashreplace").decode()


def resolve_local_output(file: FilePath) -> Path:
    """Return `file` as a local path. Reject a URI, which would create a directory named after its scheme."""
    if "://" in os.fspath(file):
        raise TreewrightError(f"{redact_secrets(os.fspath(file))}: this output cannot be a URI; pass a local path")
    return Path(file).expanduser()


@contextmanager
def open_jsonl_writer(file: FilePath | None) -> Iterator[Callable[[Mapping[str, Any]], object]]:
    """Yield `write(record)`. `file` is replaced atomically when the block succeeds; None discards the records."""
    if file is None:
        yield lambda record: None
        return
    path = resolve_local_output(file)
    # Renaming over a device or a pipe, such as /dev/stdout, would destroy it.
    is_special_file = (path.exists() and not path.is_file()) or path.is_relative_to("/dev")
    target_path = path if is_special_file else path.resolve()
    temporary_path = path if is_special_file else target_path.with_name(f".{target_path.name}.{os.getpid()}.part")
    try:
        temporary_path.parent.mkdir(parents=True, exist_ok=True)
        stream = temporary_path.open("w", encoding="utf-8")
    except OSError as error:
        raise TreewrightError(f"{file}: cannot write it ({error.strerror}); choose another place") from None
    try:
        with stream:
            yield lambda record: stream.write(format_json_line(record) + "\n")
        if not is_special_file:
            temporary_path.replace(target_path)
    finally:
        if not is_special_file:
            temporary_path.unlink(missing_ok=True)
