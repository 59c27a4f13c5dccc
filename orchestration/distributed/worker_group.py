"""Training on Ray workers: several under Ray Train, or one as a task.

Import this module only after Ray's safe defaults have been applied.
"""

import logging
import pickle
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any
from uuid import uuid4

import ray
import torch.distributed
from ray.train import RunConfig, ScalingConfig, TrainingFailedError
from ray.train.torch import TorchConfig, TorchTrainer
from ray.train.torch.config import _TorchBackend
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.util.placement_group import PlacementGroup
from ray.util.queue import Empty, Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from treewright.models.training.trainer import EpochReport, TrainingResult
from treewright.orchestration.distributed.cluster import ClusterError, WorkerResources
from treewright.orchestration.distributed.training_job import EpochCallback, TrainingJob, get_current_node_id

logger = logging.getLogger(__name__)


def train_on_workers(
    job: TrainingJob, resources: WorkerResources, retries: int, on_epoch: EpochCallback
) -> TrainingResult:
    """Run `job` on workers, restarting all up to `retries` times if one fails. `on_epoch` runs in this process."""
    for retries_left in reversed(range(retries + 1)):
        try:
            return _run_attempt(job, resources, on_epoch)
        except (TrainingFailedError, ray.exceptions.RayError) as error:
            if not retries_left:
                raise ClusterError(f"the workers failed {retries + 1} time(s); the last time with: {error}") from None
            logger.warning("A worker was lost. New ones go on from the last checkpoint.")
    raise AssertionError


def _run_attempt(job: TrainingJob, resources: WorkerResources, on_epoch: EpochCallback) -> TrainingResult:
    with ExitStack() as stack:
        # Reports use a queue, because Ray Train's checkpoints require storage shared by all nodes.
        driver_affinity = NodeAffinitySchedulingStrategy(
            get_current_node_id(), soft=False
        )  # survives the loss of a worker node
        message_queue = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": driver_affinity})
        stack.callback(_call_ignoring_errors, message_queue.shutdown, force=True)
        future = (_start_single_worker if resources.workers == 1 else _start_worker_group)(
            job, resources, message_queue, stack
        )
        has_warned = False
        while True:
            is_done = future.done()
            try:
                message = pickle.loads(message_queue.get(timeout=0.5))
            except Empty:
                if is_done:
                    raise future.exception() or ClusterError("the workers ended without a model") from None
                if not (has_warned or resources.private or resources.fits()):
                    logger.warning("The cluster has lost too much to hold this run. Waiting for a node to join.")
                    has_warned = True
                continue
            if isinstance(message, PlacementGroup):  # removing it stops the workers and frees their resources
                stack.callback(_call_ignoring_errors, ray.util.remove_placement_group, message)
            elif isinstance(message, EpochReport):
                on_epoch(message)
            elif isinstance(message, TrainingResult):
                return message
            else:
                raise message


def _start_single_worker(
    job: TrainingJob, resources: WorkerResources, message_queue: Queue, stack: ExitStack
) -> Future[object]:
    """Use a Ray task: it starts much faster than Ray Train, and trains exactly as the driver process would."""
    task = ray.remote(num_cpus=resources.cpus, num_gpus=resources.gpus, max_retries=0, max_calls=1)(_run_worker).remote(
        job, message_queue
    )
    stack.callback(_call_ignoring_errors, ray.cancel, task, force=True)
    future: Future[object] = task.future()
    return future


def _start_worker_group(
    job: TrainingJob, resources: WorkerResources, message_queue: Queue, stack: ExitStack
) -> Future[object]:
    temporary_directory = stack.enter_context(
        tempfile.TemporaryDirectory(prefix="treewright-", ignore_cleanup_errors=True)
    )
    backend = "nccl" if resources.gpus else "gloo"
    trainer = _TrainerWithoutCleaner(
        lambda: _run_worker(job, message_queue),
        torch_config=_FileRendezvousConfig(backend, rendezvous_directory=temporary_directory)
        if resources.private
        else TorchConfig(backend),
        scaling_config=ScalingConfig(
            num_workers=resources.workers,
            use_gpu=bool(resources.gpus),
            resources_per_worker={"CPU": resources.cpus} | ({"GPU": resources.gpus} if resources.gpus else {}),
        ),
        run_config=RunConfig(name="train", storage_path=temporary_directory),
    )
    future: Future[object] = Future()

    def fit() -> None:
        try:
            future.set_result(trainer.fit())
        except BaseException as error:  # noqa: BLE001 (propagated to the waiting thread)
            future.set_exception(error)

    threading.Thread(target=fit, daemon=True).start()
    return future


def _call_ignoring_errors(function: Callable[..., object], *arguments: object, **options: object) -> None:
    with suppress(Exception):  # the resource may already be released
        function(*arguments, **options)


def _run_worker(job: TrainingJob, message_queue: Queue) -> None:
    in_group = torch.distributed.is_initialized()
    is_rank_zero = not in_group or torch.distributed.get_rank() == 0

    def send(message: object, from_any_rank: bool = False) -> None:
        if is_rank_zero or from_any_rank:
            message_queue.put(pickle.dumps(message))  # as bytes, or the queue actor would import torch

    try:
        if in_group:
            send(ray.util.get_current_placement_group())
        send(job.run(send, is_rank_zero))
    except Exception as error:
        # A lost peer raises RuntimeError. Any other error would recur on retry, so the driver raises it.
        if not (in_group and isinstance(error, RuntimeError | ray.exceptions.RayError)):
            send(error, from_any_rank=True)
        raise


class _TrainerWithoutCleaner(TorchTrainer):  # type: ignore[misc]
    def _create_default_callbacks(self) -> list[Any]:
        """Omit Ray's cleaner: without the API server it cleans nothing, and delays each shutdown by 12 s."""
        callbacks = super()._create_default_callbacks()
        return [callback for callback in callbacks if not isinstance(callback, PlacementGroupCleanerCallback)]


class _FileRendezvous(_TorchBackend):  # type: ignore[misc]
    """Uses a file for rendezvous, because torch's TCP store listens on every interface."""

    def on_start(self, worker_group: Any, backend_config: "_FileRendezvousConfig") -> None:
        group_options = {
            "backend": backend_config.backend,
            "init_method": f"file://{Path(backend_config.rendezvous_directory) / uuid4().hex}",
            "world_size": len(worker_group),
            "timeout": timedelta(seconds=backend_config.timeout_s),
        }
        ray.get(
            [
                worker_group.execute_single_async(rank, _join_process_group, rank, group_options)
                for rank in range(len(worker_group))
            ]
        )


def _join_process_group(rank: int, group_options: dict[str, Any]) -> None:
    torch.distributed.init_process_group(rank=rank, **group_options)


@dataclass
class _FileRendezvousConfig(TorchConfig):  # type: ignore[misc]
    rendezvous_directory: str = ""

    @property
    def backend_cls(self) -> type[_FileRendezvous]:
        return _FileRendezvous
