"""Device selection, and transfer of batches to a device."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from treewright.utils.errors import TreewrightError

Nested = TypeVar("Nested")


def count_cuda_devices() -> int:
    """The number of visible CUDA devices, or 0 if this build of torch has no kernels for their architecture."""
    if not torch.cuda.is_available():
        return 0
    try:
        torch.ones(1, device="cuda")
    except RuntimeError as error:  # any other error, such as out of memory, means that the device is only busy
        if "no kernel image" in str(error):
            return 0
    return torch.cuda.device_count()


def choose_device(name: str) -> torch.device:
    """Resolve `name` (auto, cpu, cuda or cuda:N) to a device."""
    if name == "auto":
        name = "cuda" if count_cuda_devices() else "cpu"
    if name == "cpu":
        return torch.device(name)
    if name != "cuda" and not name.startswith("cuda:"):
        raise TreewrightError(f"unknown device '{name}'; use auto, cpu or cuda")
    if not torch.cuda.is_available():
        raise TreewrightError("the device is 'cuda', but torch finds no GPU here; use 'cpu' or 'auto'")
    return torch.device("cuda", torch.cuda.current_device()) if name == "cuda" else torch.device(name)


def map_tensors(nested: Nested, transform: Callable[[Tensor], Any]) -> Nested:
    """Return a copy of the nested named tuples with `transform` applied to each tensor."""
    value: Any = nested
    if isinstance(value, Tensor):
        value = transform(value)
    elif hasattr(value, "_make"):
        value = value._make(map_tensors(field_value, transform) for field_value in value)
    return value  # type: ignore[no-any-return]


def list_tensors(nested: Any) -> list[Tensor]:
    tensors: list[Tensor] = []
    map_tensors(nested, tensors.append)
    return tensors


def move_to_device(nested: Nested, device: torch.device) -> Nested:
    """Copy the tensors to `device` through pinned memory, so that the host does not block."""
    if device.type == "cpu":
        return nested
    return map_tensors(nested, lambda tensor: tensor.pin_memory().to(device, non_blocking=True))
