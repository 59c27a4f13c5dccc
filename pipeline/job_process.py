"""The subprocess that runs one Beam job, `Create(work_items) | ParDo(task)`. `run_job` starts and monitors it."""

import gc
import json
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.utils.shared import Shared

from treewright.pipeline.config import JobConfig
from treewright.pipeline.job_runner import USER_ERROR_PREFIX, WorkerTask
from treewright.utils.errors import TreewrightError
from treewright.utils.safe_defaults import LOCAL_BEAM_RUNNER, apply_safe_defaults, restrict_beam_to_loopback


class _WorkerState:
    """Wraps `process_item`, because `Shared` keeps a weak reference, which would not keep a bound method alive."""

    def __init__(self, process_item: Callable[[str], None]) -> None:
        self.process_item = process_item
        self.lock = threading.Lock()  # a runner may call from several threads


class ProcessWorkItem(beam.DoFn):  # type: ignore[misc]
    """Reads and writes its own files, because not every runner supports Beam's I/O transforms."""

    def __init__(self, task: WorkerTask) -> None:
        self.task = task
        self.shared = Shared()

    def process(self, work_item: str) -> None:
        try:
            self.worker_state = self.shared.acquire(self._initialize_worker)
            with self.worker_state.lock:
                self.worker_state.process_item(work_item)
        except TreewrightError as error:
            raise RuntimeError(_encode_user_error(str(error))) from None

    def _initialize_worker(self) -> _WorkerState:
        apply_safe_defaults()
        worker_state = _WorkerState(self.task.start())
        reduce_gc_frequency()
        return worker_state


def reduce_gc_frequency() -> None:
    gc.freeze()  # otherwise every collection traverses all objects of Beam, torch and the models
    gc.set_threshold(50_000)  # a work item allocates many small objects that all live until it ends
    gc.enable()


def run_pipeline(task: WorkerTask, work_items: list[str], config: JobConfig) -> None:
    restrict_beam_to_loopback()
    flags = [f"--runner={LOCAL_BEAM_RUNNER}", "--no_save_main_session"]
    if (worker_count := min(config.workers, len(work_items))) > 1:
        flags += [f"--direct_num_workers={worker_count}", "--direct_running_mode=multi_processing"]
    options = PipelineOptions([*flags, *config.beam_options])
    try:
        known_options = options.get_all_options()
        # Other runners declare their options later. Beam would silently ignore a misspelled option.
        unknown_options = options.get_all_options(retain_unknown_options=True).keys() - known_options.keys()
        if unknown_options and known_options["runner"] == LOCAL_BEAM_RUNNER:
            raise ValueError(f"Beam has no option --{min(unknown_options)}; correct or remove it")
        pipeline = beam.Pipeline(options=options)
    except (ValueError, ImportError) as error:
        raise RuntimeError(_encode_user_error(f"beam_options: {error}")) from None
    with pipeline:
        pipeline | beam.Create(work_items) | beam.ParDo(ProcessWorkItem(task))


def _encode_user_error(message: str) -> str:
    return USER_ERROR_PREFIX + json.dumps(message).encode().hex()


def _kill_process_group() -> None:
    os.killpg(0, signal.SIGKILL)


def _exit_with_parent() -> None:
    os.read(0, 1)
    _kill_process_group()


def _on_thread_error(hook_arguments: Any) -> None:
    """Kill the job if a worker died. Beam raises that in a background thread only, and the job would hang."""
    threading.__excepthook__(hook_arguments)
    if "Worker subprocess exited" in str(hook_arguments.exc_value):
        _kill_process_group()


def _exit_on_error(*exception_info: Any) -> None:
    traceback.print_exception(*exception_info)
    sys.stderr.flush()
    os._exit(1)


def main() -> None:
    job = pickle.load(sys.stdin.buffer)  # trusted: written by the parent process
    threading.excepthook = _on_thread_error
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    sys.excepthook = _exit_on_error
    reduce_gc_frequency()
    run_pipeline(*job)
    os._exit(0)  # all output is saved, and Beam's threads can be slow to stop
