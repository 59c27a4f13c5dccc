"""Training examples per second, including batching, and the fraction of time in matrix multiplications."""

from functools import partial

import numpy as np
import torch

from benchmarks.case import BenchmarkCase
from benchmarks.inputs import load_case_config
from benchmarks.processes import print_row, time_call
from benchmarks.products import profile_matmuls
from treewright.models.tensors.runtime import apply_training_settings
from treewright.models.training.trainer import Trainer
from treewright.pipeline.prepare import prepare
from treewright.preprocessing.shards import open_split

PROFILED_STEPS = 100  # with fewer, one batch of DJANGO's longest sentences can be a quarter of the time


class TrainingStepRunner:
    def __init__(self, case: BenchmarkCase) -> None:
        config = load_case_config(case)
        shards = prepare(config.corpus, config.recipe.examples, config.prepare, ["train"])
        self.training = Trainer(config.recipe, open_split(shards.splits["train"]), None)
        self.on_gpu, self.rng = self.training.device.type == "cuda", np.random.default_rng(0)
        self.run_steps(self.sample_batches(400 if self.on_gpu else 3))  # warm-up; a GPU captures CUDA graphs

    def sample_batches(self, batch_count: int) -> list[np.ndarray]:
        """Return `batch_count` batches of example indices, sampled as in an epoch."""
        batches: list[np.ndarray] = []
        while len(batches) < batch_count:
            batches += self.training.dataset.plan(self.training.config.batch_size, self.rng)
        return batches[:batch_count]

    def run_steps(self, batches: list[np.ndarray]) -> None:
        rng = np.random.default_rng(0)
        losses = [self.training.optimizer.step(self.training.batch(indices, rng), 1e-3) for indices in batches]
        torch.stack(losses).sum().item()  # synchronizes with the device

    def profile(self) -> str:
        return profile_matmuls(partial(self.run_steps, self.sample_batches(PROFILED_STEPS)))


def measure(case: BenchmarkCase) -> None:
    with apply_training_settings(1):
        runner, pair_count, seconds = TrainingStepRunner(case), 0, 0.0
        while seconds < case.seconds / (5 if runner.on_gpu else 1):
            batches = runner.sample_batches(200 if runner.on_gpu else 20)
            seconds += time_call(partial(runner.run_steps, batches))
            pair_count += sum(map(len, batches))
        print_row(f"train {case.name}", f"{pair_count / seconds:,.0f} pairs/s")
        if case.profile:
            print_row("its profile", runner.profile(), "")
