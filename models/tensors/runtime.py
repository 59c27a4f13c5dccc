"""Process-wide settings that speed up torch on many small matmuls."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


@contextmanager
def apply_training_settings(thread_count: int) -> Iterator[None]:
    """Set the thread count, TF32 and denormal flushing for training, and reset them on exit."""
    previous_settings = torch.get_num_threads(), torch.backends.cuda.matmul.allow_tf32
    raise_malloc_thresholds()
    torch.set_num_threads(thread_count)
    torch.backends.cuda.matmul.allow_tf32 = True
    torch.set_flush_denormal(True)  # denormal gradients, common near convergence, are many times slower
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(previous_settings[0])
        torch.backends.cuda.matmul.allow_tf32 = previous_settings[1]


@cache
def raise_malloc_thresholds() -> None:
    """Raise glibc's thresholds. By default it unmaps each large freed tensor, so every step incurs page faults."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        libc.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
