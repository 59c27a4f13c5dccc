"""One table run as a Ray Tune trial. Import this module only after Ray's safe defaults have been applied."""

import platform
import re
import time
from dataclasses import asdict
from pathlib import Path

from treewright.orchestration.tuning.ray_tune import TrialReporter, TrialTask
from treewright.utils.errors import TreewrightError


def run_table_trial(config: dict[str, TrialTask]) -> None:
    """Train the single job of `config["task"]`, and report its result or error to the driver."""
    import torch

    from treewright.models.training.trainer import EpochReport

    task = config["task"]
    (job,) = task.jobs
    reporter = TrialReporter(job, time.process_time)

    def on_epoch(report: EpochReport) -> None:
        reporter.hold(report)
        if report.checkpoint:
            reporter.send()

    try:
        result = task.train(job, on_epoch)
        device = "cpu" if not task.share.gpus else torch.cuda.get_device_name() if task.share.workers == 1 else "cuda"
        reporter.send(result=asdict(result) | {"processor": _get_processor_name(), "device": device})
    except Exception as error:  # noqa: BLE001 (the error would recur; Tune retries only a lost process)
        reporter.send(error=str(error) if isinstance(error, TreewrightError) else repr(error))


def _get_processor_name() -> str:
    """Read the CPU model name. On Linux, `platform.processor` returns only the architecture."""
    cpuinfo_file = Path("/proc/cpuinfo")
    match = cpuinfo_file.exists() and re.search(r"^model name\s*: (.+)", cpuinfo_file.read_text(), re.MULTILINE)
    return match[1].strip() if match else platform.processor() or platform.machine()
