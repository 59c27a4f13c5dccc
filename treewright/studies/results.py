"""The append-only results file: one JSON line per test set evaluation."""

import base64
import fcntl
import json
import logging
import os
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from treewright.utils.errors import TreewrightError
from treewright.utils.paths import get_home_directory
from treewright.utils.redaction import redact_secrets

logger = logging.getLogger(__name__)

_LINE_PREFIX = b'{"preset":'  # distinguishes a truncated line from a file in another format


class EvaluationRecord(BaseModel, frozen=True):
    preset: str
    overrides: dict[str, Any]
    seed: int
    beam: dict[str, Any]  # beam search overrides, for this evaluation only
    recipe: str
    data: dict[str, str]  # a fingerprint for each split
    stanza: str | None
    version: str
    time: str
    test: dict[str, float]
    dev: dict[str, float]
    parameters: int
    train_seconds: float | None  # CPU time; None with several workers. Repeated in each evaluation of a model.
    score_seconds: float
    sentence_ms: float | None = None  # median CPU time for a single test sentence
    processor: str
    device: str
    marks: dict[str, str]  # per metric, and `in_train`: one bit per test pair, in corpus order

    @property
    def key(self) -> str:
        return make_scoring_key(self.recipe, self.data, self.seed, self.beam)

    def unpack_flags(self, metric: str) -> NDArray[np.bool_]:
        """Return the per-example flags of `metric`, with shape (example_count,)."""
        packed = np.frombuffer(zlib.decompress(base64.b64decode(self.marks[metric])), np.uint8)
        return np.unpackbits(packed, count=int(self.test["examples"])).astype(bool)


def make_scoring_key(recipe: str, data: Mapping[str, str], seed: int, beam: Mapping[str, Any]) -> str:
    return json.dumps([recipe, data, seed, beam], sort_keys=True)


def pack_flags(flags: Sequence[bool]) -> str:
    """Encode `flags` as a zlib-compressed, base64-encoded bit array."""
    return base64.b64encode(zlib.compress(np.packbits(flags).tobytes(), 9)).decode()


class ResultsFile:
    def __init__(self, file: str | os.PathLike[str] | None) -> None:
        if "://" in str(file):
            raise TreewrightError(f"{redact_secrets(str(file))}: results are added line by line; name a local file")
        self.path = (Path(file).expanduser() if file else get_home_directory() / "results.jsonl").resolve()
        self._truncated_lines: set[int] = set()

    def read(self) -> list[EvaluationRecord]:
        with self.path.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH)
            lines = stream.read().removeprefix(b"\xef\xbb\xbf").splitlines()
        results = []
        for line_number, line in enumerate(lines, 1):
            try:
                results += [EvaluationRecord.model_validate_json(line)] if line.strip() else []
            except ValidationError as error:
                if error.errors()[0]["type"] != "json_invalid" or not _LINE_PREFIX.startswith(
                    line[: len(_LINE_PREFIX)]
                ):
                    raise TreewrightError(
                        f"{self.path}:{line_number}: this is no line of results; delete it, or name another file"
                    ) from None
                if line_number not in self._truncated_lines:
                    logger.warning("%s:%d was cut short, and is left out; you may delete it", self.path, line_number)
                self._truncated_lines.add(line_number)
        return results

    def append(self, results: Sequence[EvaluationRecord] = ()) -> None:
        """Append `results` in one write, creating the file if necessary."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        lines = "".join(result.model_dump_json() + "\n" for result in results).encode()
        with self.path.open("a+b") as stream:
            fcntl.flock(stream, fcntl.LOCK_EX)
            size = os.fstat(stream.fileno()).st_size
            if lines and size and os.pread(stream.fileno(), 1, size - 1) != b"\n":
                lines = b"\n" + lines  # the last line was truncated by a kill
            stream.write(lines)
            stream.flush()
            os.fsync(stream)
