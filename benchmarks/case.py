"""The settings of one benchmark case, and its temporary TREEWRIGHT_HOME."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from unittest import mock

from treewright.utils.paths import get_home_directory
from treewright.utils.safe_defaults import apply_safe_defaults


@dataclass(frozen=True)
class BenchmarkCase:
    preset: str
    overrides: tuple[str, ...]
    model: str  # model directory, for the parts that decode
    device: str
    seconds: float
    rows: int
    profile: bool

    @property
    def name(self) -> str:
        return f"`{' '.join([self.preset, *self.overrides])}`"

    @property
    def sizes(self) -> tuple[int, int]:
        return self.rows, 10 * self.rows

    def config(self, *defaults: str) -> list[str]:
        """Return a command's config arguments. `self.overrides` come last, so they take precedence over `defaults`."""
        return [self.preset, f"train.device={self.device}", *defaults, *self.overrides]


def measure_part(part: str, case: BenchmarkCase) -> None:
    apply_safe_defaults()
    import_module(f"benchmarks.{part}").measure(case)


@contextmanager
def use_temporary_home() -> Iterator[Path]:
    """Yield an empty TREEWRIGHT_HOME that shares only downloaded corpora. The user's MLflow and Ray URIs are unset."""
    corpora = get_home_directory() / "corpora"
    corpora.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as home_directory, mock.patch.dict(os.environ, TREEWRIGHT_HOME=home_directory):
        for name in ("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "RAY_ADDRESS"):
            os.environ.pop(name, None)
        Path(home_directory, "corpora").symlink_to(corpora)
        yield Path(home_directory)
