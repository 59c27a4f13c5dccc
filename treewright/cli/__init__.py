"""The CLI. Command NAME is the function NAME in the submodule NAME, which defers slow imports until it runs."""

import io
import logging
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Annotated, Any

import typer

from treewright.utils.errors import TreewrightError
from treewright.utils.redaction import redact_secrets
from treewright.utils.safe_defaults import apply_safe_defaults

COMMANDS = ("init", "prepare", "train", "sweep", "evaluate", "predict", "compare", "report", "show", "serve", "clean")


def build_app() -> typer.Typer:
    # Plain-text help, because importing rich would double the time of --help.
    app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in COMMANDS:
        app.command(name, no_args_is_help=name != "clean")(getattr(import_module(f"{__name__}.{name}"), name))
    return app


def _show_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(version("treewright"))
        raise typer.Exit


def _root(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Train small, fast semantic parsers whose output is always well formed."""


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # `sys.stderr` is looked up on each call: a progress bar replaces it to print lines above the bar.
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        print(prefix + redact_secrets(self.format(record)), file=sys.stderr)


@contextmanager
def _unwind_on_sigterm() -> Iterator[None]:
    """Raise SystemExit on SIGTERM, so that runs are closed and Ray is stopped, as on Ctrl-C."""
    exits: list[SystemExit] = []

    def terminate(signal_number: int, frame: Any) -> None:
        exits.append(SystemExit(128 + signal_number))
        raise exits[0]

    signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    except SystemExit as system_exit:  # Ray's blocking calls replace the exit status with 1
        raise (exits[0] if exits else system_exit) from None


def main(arguments: list[str] | None = None) -> None:
    apply_safe_defaults()
    if isinstance(sys.stdout, io.TextIOWrapper):  # pipes and files are written as UTF-8 in every locale
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    logger = logging.getLogger("treewright")
    logger.handlers, logger.propagate = [_StderrHandler()], False
    logger.setLevel(logging.INFO)
    try:
        with _unwind_on_sigterm():
            build_app()(arguments, prog_name="treewright")
    except TreewrightError as error:
        sys.exit(f"error: {redact_secrets(str(error))}")
    except OSError as error:
        path_prefix = (
            f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes | os.PathLike) else ""
        )
        sys.exit(redact_secrets(f"error: {path_prefix}{error.strerror or error}; check paths, access and free space"))
    except Exception:  # noqa: BLE001 (a bug here or in a plug-in: print the traceback, with credentials redacted)
        sys.exit(redact_secrets(traceback.format_exc()))
