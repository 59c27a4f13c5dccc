"""A per-record timeout for any thread. Beam's workers are not main threads, so they cannot use signals."""

import ctypes
import threading
import time
from collections.abc import Callable
from typing import Self, TypeVar

from treewright.utils.errors import ExampleError

Result = TypeVar("Result")


class RecordTimeoutError(ExampleError):
    """A call exceeded its timeout."""


class _TimeoutInterrupt(BaseException):
    """Not an Exception, so that `except Exception` in the interrupted code does not catch it."""


class Deadline:
    """A context manager whose `call` interrupts Python code after `seconds`. A running C call must return first."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.spent = 0.0  # seconds elapsed when the last successful call returned, including its `spent` argument
        self._start_time: float | None = None
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._run_watchdog, args=(threading.get_ident(),), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()

    def call(self, function: Callable[..., Result], *arguments: object, spent: float = 0.0) -> Result:
        """Call `function`, or raise RecordTimeoutError. `spent` is the seconds already used on this record."""
        try:
            self._start_time = start_time = time.monotonic() - spent
            try:
                result = function(*arguments)
                self.spent = time.monotonic() - start_time
                return result
            finally:
                with self._lock:
                    self._start_time = None
        except _TimeoutInterrupt:
            raise RecordTimeoutError(f"the record took more than the limit of {self.seconds:g} seconds") from None

    def _run_watchdog(self, thread_id: int) -> None:
        while not self._closed.wait(self.seconds / 4):
            with self._lock:
                if self._start_time is not None and time.monotonic() - self._start_time > self.seconds:
                    self._start_time = None
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(
                        ctypes.c_ulong(thread_id), ctypes.py_object(_TimeoutInterrupt)
                    )
