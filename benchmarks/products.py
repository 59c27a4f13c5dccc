"""The fraction of time spent in matrix multiplications, and their FLOP/s relative to the machine's peak."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial
from math import prod
from typing import Any

import torch
from torch.autograd.profiler import profile

from benchmarks.processes import measure_median_seconds, time_call

# The argument index of each operator's left operand. The right operand follows it.
MATMUL_OPERATORS = {
    **{f"aten::{name}": 0 for name in ("mm", "bmm", "mv", "dot")},
    **{f"aten::{name}{in_place}": 1 for name in ("addmm", "baddbmm", "addbmm", "addmv") for in_place in ("", "_")},
}


def profile_matmuls(function: Callable[[], object]) -> str:
    """Profile `function`, which must do the same work on each call, and return a summary.

    The profiler slows everything except operator bodies. The fraction is therefore the profiled matmul self time over
    the unprofiled wall time. Shapes, which are slow to record, come from a separate run.
    """
    flop_counts = count_flops(function)
    first_wall_seconds = _measure_wall_seconds(function)
    calls = _profile_operator_calls(function, shapes=False)
    wall_seconds = (first_wall_seconds + _measure_wall_seconds(function)) / 2
    seconds = defaultdict[str, float](float)
    for call, callers in calls:
        seconds[call.name()] += call.duration_ns() / 1e9
        if callers:
            seconds[callers[-1].name()] -= call.duration_ns() / 1e9
    matmul_seconds = sum(seconds.pop(name, 0) for name in MATMUL_OPERATORS)
    batched_flops = sum(count for name, count in flop_counts.items() if "bmm" in name)  # includes source padding
    slowest_operators = sorted(seconds, key=seconds.__getitem__, reverse=True)[:3]
    return (
        f"products take {matmul_seconds / wall_seconds:.0%} of the wall time, at "
        f"{flop_counts.total() / matmul_seconds / 1e9:.0f} GFLOP/s "
        f"of the machine's {measure_peak_flops() / 1e9:.0f} "
        f"({batched_flops / flop_counts.total():.0%} of the FLOPs are batched); then "
        + ", ".join(f"{name.partition('::')[2]} {seconds[name] / wall_seconds:.0%}" for name in slowest_operators)
    )


def _measure_wall_seconds(function: Callable[[], object]) -> float:
    if torch.distributed.is_initialized():  # otherwise one worker's time includes another's profile processing
        torch.distributed.barrier()
    return time_call(function)


def count_flops(function: Callable[[], object]) -> Counter[str]:
    flop_counts = Counter[str]()
    for call, callers in _profile_operator_calls(function, shapes=True):
        if call.name() in MATMUL_OPERATORS and not any(caller.name() in MATMUL_OPERATORS for caller in callers):
            flop_counts[call.name()] += _count_matmul_flops(call.name(), call.shapes())
    return flop_counts


def _profile_operator_calls(function: Callable[[], object], shapes: bool) -> list[tuple[Any, list[Any]]]:
    """Return each operator call with its enclosing calls. torch's own event tree is much slower to build."""
    with profile(record_shapes=shapes, use_kineto=True) as profiler:
        function()
    events = [event for event in profiler.kineto_results.events() if event.name().startswith("aten::")]
    calls, callers = [], list[Any]()
    for call in sorted(events, key=lambda event: (event.start_ns(), -event.end_ns())):
        callers = [caller for caller in callers if caller.end_ns() > call.start_ns()]
        calls.append((call, callers))
        callers = [*callers, call]
    return calls


def _count_matmul_flops(name: str, shapes: Sequence[Sequence[int]]) -> int:
    left, right = shapes[MATMUL_OPERATORS[name] :][:2]
    return 2 * prod(left) * (right[-1] if len(right) > 1 else 1)


@cache
def measure_peak_flops(size: int = 1024) -> float:
    """Return the FLOP/s of one large matmul, using the faster of torch's two backends."""
    square = torch.randn(size, size)
    matmuls: list[Callable[[], object]] = [partial(torch.mm, square, square)]
    if torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
        matmuls.append(partial(torch.ops.mkldnn._linear_pointwise, square, square, None, "none", [], ""))
    return 2 * size**3 / min(measure_median_seconds(matmul, 0.25) for matmul in matmuls)
