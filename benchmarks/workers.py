"""One epoch on prepared shards with one worker and with two, at the same and at twice the global batch size."""

import json
import os
import sys
from dataclasses import replace
from pathlib import Path

import torch
from torch import distributed

from benchmarks.case import BenchmarkCase, use_temporary_home
from benchmarks.inputs import load_case_config
from benchmarks.processes import print_row, run_command
from benchmarks.runs import compute_step_seconds, create_store
from benchmarks.training import TrainingStepRunner
from treewright.models.tensors.runtime import apply_training_settings


def measure(case: BenchmarkCase) -> None:
    rates, config = [], load_case_config(case, "train.epochs=1")
    with use_temporary_home() as home_directory:
        run_command("prepare", *case.config())
        create_store(config)
        base_batch_size = config.train.batch_size
        for worker_count, batch_size in ((1, base_batch_size), (2, base_batch_size), (2, 2 * base_batch_size)):
            overrides = f"train.workers={worker_count}", f"train.batch_size={batch_size}"
            command_result = run_command("train", *case.config("train.epochs=1"), *overrides, "--json")
            result = json.loads(command_result.output)
            rates.append(result["examples_per_second"])
            overhead_seconds = command_result.seconds - compute_step_seconds(result, config)
            print_row(
                f"`train` {case.name}, {worker_count} worker(s), batches of {batch_size}",
                f"{rates[-1]:,.0f} pairs/s, {rates[-1] / rates[0]:.2f} times one worker; "
                f"{overhead_seconds:.1f} s more to start, score the dev set and record the run",
                "",
            )
            if case.profile and worker_count > 1:
                profile_case = replace(case, overrides=(*case.overrides, f"train.batch_size={batch_size}"))
                torch.multiprocessing.spawn(  # type: ignore[attr-defined,no-untyped-call]
                    _profile_worker, (profile_case, home_directory / f"meeting-{batch_size}"), nprocs=2
                )


def _profile_worker(rank: int, case: BenchmarkCase, rendezvous_file: Path) -> None:
    """Profile one rank. Both ranks are profiled, and measure the peak FLOP/s, concurrently."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    distributed.init_process_group("gloo", init_method=rendezvous_file.as_uri(), rank=rank, world_size=2)
    with apply_training_settings(1):
        print_row(f"the profile of worker {rank + 1}", TrainingStepRunner(case).profile(), "")
    distributed.destroy_process_group()
