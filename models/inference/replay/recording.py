"""Record a sequence of torch calls and replay it on the same tensors, as a CUDA graph does on a GPU.

With few rows, Python overhead, views and result allocation dominate the time. A replay avoids all three, and its
results are bit-identical.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

Result = TypeVar("Result")
RecordedCall = Callable[[], object]
_ALIGNMENT = 64  # bytes, as in torch's allocator
# These expose a tensor's values to Python, so later calls may depend on them.
_DATA_DEPENDENT_FUNCTIONS = {
    "item",
    "tolist",
    "numpy",
    "nonzero",
    "unique",
    "__bool__",
    "__int__",
    "__float__",
    "__index__",
}


class NotReplayableError(RuntimeError):
    """The recorded calls would differ for other tensor values."""


class Replay(Generic[Result]):
    """Records `function`. Calling the instance reruns it on the tensors' current values, and overwrites `result`.

    `function` must run on the CPU in inference mode. Its calls and their shapes must not depend on values that change;
    the common cases raise `NotReplayableError`. `fixed_masks` guarantees that boolean tensors are constant too.

    Results are allocated in `arena` (bytes,) while it has space. Replays that share an arena overwrite each other's
    results, and keep it in the CPU cache.
    """

    def __init__(self, function: Callable[[], Result], arena: Tensor | None = None, fixed_masks: bool = False) -> None:
        function()  # warm-up: lazily cached values must not be recorded or allocated in the arena
        with _Recorder(torch.empty(0) if arena is None else arena, fixed_masks) as recorder:
            self.result = function()
        self._calls = recorder.calls

    def __call__(self) -> Result:
        for call in self._calls:
            call()
        return self.result


class _Recorder(TorchFunctionMode):
    def __init__(self, arena: Tensor, fixed_masks: bool) -> None:
        super().__init__()
        self.arena, self.fixed_masks = arena, fixed_masks
        self.calls: list[RecordedCall] = []
        self.mask_constants: dict[int, Tensor] = {}  # by storage address; computed only while recording

    def __torch_function__(self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        options, name = dict(kwargs or {}), func.__name__
        result = func(*args, **options)
        in_place = name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))
        is_constant = self.fixed_masks and all(map(self._is_constant, _collect_tensors(args)))
        if not is_constant and (name in _DATA_DEPENDENT_FUNCTIONS or (in_place and self._is_constant(args[0]))):
            raise NotReplayableError(name)
        if in_place:
            if not is_constant:
                self.calls += _build_numpy_calls(name[:-1], result, args, options) or [partial(func, *args, **options)]
            return result
        if options.pop("out", None) is None:
            first_output = result[0] if isinstance(result, tuple) and result else result
            if not isinstance(first_output, Tensor) or (
                isinstance(args[0], Tensor) and _get_storage_address(first_output) == _get_storage_address(args[0])
            ):
                return result
            if first_output is not result:
                raise NotReplayableError(name)
            if is_constant or self._is_constant(result):
                self.mask_constants[_get_storage_address(result)] = result
                return result
            result = self._move_to_arena(result)
        self.calls += _build_numpy_calls(name, result, args, options) or [
            _build_torch_call(func, result, args, options)
        ]
        return result

    def _is_constant(self, tensor: Tensor) -> bool:
        return self.fixed_masks and (tensor.dtype == torch.bool or _get_storage_address(tensor) in self.mask_constants)

    def _move_to_arena(self, result: Tensor) -> Tensor:
        if not 0 < result.nbytes <= len(self.arena):
            return result
        destination, self.arena = self.arena[: result.nbytes], self.arena[result.nbytes + -result.nbytes % _ALIGNMENT :]
        return destination.view(result.dtype).as_strided(result.shape, result.stride()).copy_(result)


def _collect_tensors(values: Sequence[Any]) -> list[Tensor]:
    parts = (part for value in values for part in (value if isinstance(value, list | tuple) else [value]))
    return [part for part in parts if isinstance(part, Tensor)]


def _get_storage_address(tensor: Tensor) -> int:
    """Return the storage address, which all views of `tensor` share."""
    return tensor.untyped_storage().data_ptr()


# Each has a function in `torch` that takes the method's arguments and `out`.
_FUNCTIONS_WITH_OUT = {
    "mm",
    "bmm",
    "addmm",
    "baddbmm",
    "addcmul",
    "sigmoid",
    "tanh",
    "softmax",
    "log_softmax",
    "clamp",
    "amax",
}


def _build_torch_call(func: Any, result: Tensor, args: Sequence[Any], options: dict[str, Any]) -> RecordedCall:
    if func.__name__ in _FUNCTIONS_WITH_OUT:
        return partial(getattr(torch, func.__name__), *args, **options, out=result)
    if func.__name__ == "linear" and args[0].dim() == 2:
        return partial(func, *args, **options, out=result)
    return lambda: result.copy_(func(*args, **options))


def _build_numpy_calls(name: str, result: Tensor, args: Sequence[Any], options: dict[str, Any]) -> list[RecordedCall]:
    """Return numpy calls, which have less overhead, if they round exactly as torch does; otherwise an empty list."""
    if name == "embedding":  # its options affect only gradients
        return [partial(_to_numpy(args[1]).take, _to_numpy(args[0]), 0, _to_numpy(result), "clip")]
    if name == "clamp" and len(args) == 1 and options.keys() == {"min"}:
        return [partial(np.maximum, _to_numpy(args[0]), _to_numpy(options["min"]), out=_to_numpy(result))]
    return (
        _NUMPY_EQUIVALENTS[name](*map(_to_numpy, (result, *args))) if name in _NUMPY_EQUIVALENTS and not options else []
    )


def _to_numpy(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_to_numpy(element) for element in value]
    return value.numpy(force=True) if isinstance(value, Tensor) else value


def _build_concatenate_calls(out: Any, parts: list[Any], axis: int = 0) -> list[RecordedCall]:
    destinations = np.split(out, list(accumulate(part.shape[axis] for part in parts[:-1])), axis)
    return [partial(destination.__setitem__, ..., part) for destination, part in zip(destinations, parts, strict=True)]


_NUMPY_EQUIVALENTS: dict[str, Callable[..., list[RecordedCall]]] = {
    "add": lambda out, left, right: [partial(np.add, left, right, out)],
    "mul": lambda out, left, right: [partial(np.multiply, left, right, out)],
    "relu": lambda out, values, *_: [partial(np.maximum, values, out.dtype.type(0), out=out)],
    "cat": _build_concatenate_calls,
    "masked_fill": lambda out, values, mask, value: [
        partial(out.__setitem__, ..., values),
        partial(np.copyto, out, value, "unsafe", mask),
    ],
    "contiguous": lambda out, values: [partial(out.__setitem__, ..., values)],
    "new_ones": lambda out, *_: [partial(out.fill, 1)],
    "new_zeros": lambda out, *_: [partial(out.fill, 0)],
    "index_select": lambda out, table, axis, index: [partial(table.take, index, axis, out, "clip")],
}
