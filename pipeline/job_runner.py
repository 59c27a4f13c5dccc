"""Run a task over work items as a Beam job, with a watchdog.

The job runs in its own process group. Beam hangs on a killed worker and cannot cancel a local job, but a group can be
killed and restarted. The subprocess also keeps Beam's and stanza's memory out of a process that trains afterwards.
"""

import json
import logging
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from typing import Protocol

from treewright.pipeline.config import JobConfig
from treewright.utils.errors import TreewrightError
from treewright.utils.progress import track_progress
from treewright.utils.redaction import redact_secrets

# A runner returns a worker's error only as text, so a user-facing message is hex-encoded after this prefix.
USER_ERROR_PREFIX = "treewright-error:"
_LOG_TAIL_BYTES = 1 << 20
# Imports create no garbage, and collection would be a tenth of Beam's startup time.
_START_JOB = "import gc; gc.disable(); from treewright.pipeline.job_process import main; main()"

logger = logging.getLogger(__name__)


class JobError(TreewrightError):
    """A Beam job failed."""


class WorkerTask(Protocol):
    """Pickled to every worker, so it contains only settings and locations."""

    def start(self) -> Callable[[str], None]:
        """Load expensive resources once per process. Return a function that processes and saves one work item."""


def run_job(
    task: WorkerTask,
    work_items: Mapping[str, int],
    list_finished: Callable[[], Collection[str]],
    config: JobConfig,
    description: str,
) -> None:
    """Process `work_items` (name: row count), skipping those whose output `list_finished` reports as saved."""
    pending = dict(work_items)
    with track_progress(description, sum(work_items.values())) as update_progress:

        def poll_progress() -> None:
            update_progress(sum(pending.pop(work_item, 0) for work_item in list_finished()))

        poll_progress()
        for attempt in range(config.retries + 1):
            if not pending:
                return
            if attempt:
                logger.warning("A worker was killed. Starting again on the %d units that are left", len(pending))
            status, log = _run_job_process(pickle.dumps((task, list(pending), config)), poll_progress)
            poll_progress()
            if pending and status >= 0:
                raise JobError(_describe_failure(status, log))
    if pending:
        raise JobError(
            f"a worker was killed on each of {config.retries + 1} attempts, perhaps for lack of memory; finished "
            "shards are kept, so give the command again with fewer workers or smaller "
            f"shard_rows.{_format_log_tail(log, 3)}"
        )


def _run_job_process(pickled_job: bytes, poll_progress: Callable[[], None]) -> tuple[int, str]:
    """Return the job's exit status (negative if it or a worker was killed) and the tail of its log."""
    # Workers inherit this `sys.path`. PYTHONSAFEPATH keeps the working directory from shadowing a module.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "PYTHONSAFEPATH": "1"}
    environment.setdefault("OMP_NUM_THREADS", "1")
    command = [sys.executable, "-c", _START_JOB]
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=environment, start_new_session=True, bufsize=0
        )
        assert process.stdin is not None
        with process.stdin as parent_pipe:  # the job exits when this closes, even if this process is killed
            try:
                with suppress(BrokenPipeError):
                    parent_pipe.write(pickled_job)
                while process.poll() is None:
                    with suppress(subprocess.TimeoutExpired):
                        process.wait(timeout=1)
                    poll_progress()
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
        return process.returncode, log.read().decode(errors="replace")


def _describe_failure(status: int, log: str) -> str:
    if match := re.search(rf"{USER_ERROR_PREFIX}([0-9a-f]+)", log):
        return str(json.loads(bytes.fromhex(match[1])))
    if status == 0:
        return "the Beam job ended, but its output is not here; every worker must reach the same folder or URI"
    return f"the Beam job failed.{_format_log_tail(log, 15)}"


def _format_log_tail(log: str, line_count: int) -> str:
    last_lines = [line for line in log.splitlines() if line.strip() and not line.startswith(("INFO", "WARNING"))][
        -line_count:
    ]
    return redact_secrets("\n".join([" Its log ends:", *last_lines])) if last_lines else ""
