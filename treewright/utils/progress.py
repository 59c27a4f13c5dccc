"""Progress reporting on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

SECONDS_BETWEEN_LINES = 10


@contextmanager
def track_progress(description: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Yield `update_progress(count)`. A terminal shows a bar; a log gets a line every SECONDS_BETWEEN_LINES."""
    if not sys.stderr.isatty():
        yield _make_line_printer(description, total)
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
    )
    # Do not redirect standard output: results would be printed above the bar, on standard error.
    with bars.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=4
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda count: bar.advance(task, count)


def _make_line_printer(description: str, total: int | None) -> Callable[[int], None]:
    completed_count = 0
    start_time = last_print_time = time.monotonic()

    def update_progress(count: int) -> None:
        nonlocal completed_count, last_print_time
        completed_count += count
        if (now := time.monotonic()) - last_print_time >= SECONDS_BETWEEN_LINES:
            last_print_time = now
            count_text = f"{completed_count:,}" if total is None else f"{completed_count:,}/{total:,}"
            print(f"{description}: {count_text} after {now - start_time:.0f} s", file=sys.stderr, flush=True)

    return update_progress
