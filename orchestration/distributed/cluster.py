"""Starts a private Ray cluster or connects to the user's, and validates resource requests against it."""

import logging
import os
import re
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass, field, replace

from treewright.models.config import TrainConfig
from treewright.utils.errors import TreewrightError
from treewright.utils.safe_defaults import (
    NO_TELEMETRY_ENVIRONMENT,
    get_ray_cluster_address,
    restrict_ray_to_loopback,
)

logger = logging.getLogger(__name__)

_HIDE_UNRESERVED_GPUS = "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO"
RAY_SETTINGS = {
    _HIDE_UNRESERVED_GPUS: "1",  # otherwise `auto` selects CUDA in a worker that reserved only CPUs
    "RAY_worker_niceness": "0",  # at Ray's default of 15, workers on a loaded machine miss their startup deadline
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "300",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # the new output prints tables at every verbosity level
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "86400",  # Tune's experiment snapshots are never read
}
RUN_ON_NODE_HINT = "give the command on a node of the cluster, or through `ray job submit`"


class ClusterError(TreewrightError):
    """Ray is unreachable, has too few resources for the job, or repeatedly loses its workers."""


@dataclass(frozen=True)
class RayNode:
    """A live Ray node. `gpus` is Ray's count, which includes Apple's and Intel's GPUs and ignores torch's build."""

    id: str
    hostname: str
    cpus: float
    gpus: float
    cuda_device_count: int = 0


@dataclass(frozen=True)
class WorkerResources:
    """The number of workers in a run, and the CPUs and GPUs that each reserves."""

    workers: int
    cpus: float
    gpus: float
    private: bool  # the cluster is private and runs on this machine only

    def fits(self) -> int:
        """Return the number of such runs that the cluster can execute concurrently."""
        return self.count_concurrent_runs(_list_nodes())

    def count_concurrent_runs(self, nodes: Sequence[RayNode]) -> int:
        def count_workers(node: RayNode) -> int:
            limits = ((node.cpus, self.cpus), (node.gpus, self.gpus))
            return min(int(available / required + 1e-9) for available, required in limits if required)

        return sum(map(count_workers, nodes)) // self.workers


def select_resources(device: str, request: WorkerResources, nodes: Sequence[RayNode]) -> WorkerResources:
    """Return `request`, or `request` without GPUs, according to `train.device` and what `nodes` can schedule."""
    # Ray may schedule a worker on any GPU that it reports, so torch must be able to use all of them.
    unusable = next((node for node in nodes if node.gpus > node.cuda_device_count), None)
    if device == "cuda" and unusable:
        raise ClusterError(
            f"train.device is cuda, and Ray reports {unusable.gpus:g} GPU(s) on {unusable.hostname}, but torch can use "
            f"{unusable.cuda_device_count} there; install a CUDA build of torch that supports them, correct Ray's "
            "--num-gpus on that node, or set train.device=auto"
        )
    use_gpus = device == "cuda" or (device == "auto" and not unusable and request.count_concurrent_runs(nodes) > 0)
    selected = request if use_gpus else replace(request, gpus=0)
    if not selected.count_concurrent_runs(nodes):
        raise ClusterError(
            f"{selected.workers} worker(s) of {selected.cpus:g} CPUs and {selected.gpus:g} GPUs do not fit "
            f"{'this machine' if selected.private else 'the cluster'}, which has "
            f"{sum(node.cpus for node in nodes):g} CPUs and {sum(node.gpus for node in nodes):g} GPUs; "
            "change train.workers, train.threads or train.device"
        )
    return selected


@dataclass
class RayCluster:
    private: bool
    _cuda_device_counts: dict[str, int] = field(default_factory=dict)  # by node id
    _logged_fallback: bool = False

    def share(self, train_config: TrainConfig, cpus: float | None = None, gpus: float = 1) -> WorkerResources:
        """Return the resources for a run. An infeasible request raises ClusterError; Ray would wait indefinitely."""
        if train_config.device != "cpu":
            unprobed_nodes = [node for node in _list_nodes() if node.gpus and node.id not in self._cuda_device_counts]
            self._cuda_device_counts |= _probe_cuda_devices(unprobed_nodes)
        nodes = [replace(node, cuda_device_count=self._cuda_device_counts.get(node.id, 0)) for node in _list_nodes()]
        # NCCL requires one device per worker.
        request = WorkerResources(
            train_config.workers, cpus or train_config.threads, gpus if train_config.workers == 1 else 1, self.private
        )
        selected = select_resources(train_config.device, request, nodes)
        gpu_count = sum(node.gpus for node in nodes)
        if train_config.device == "auto" and gpu_count and not selected.gpus and not self._logged_fallback:
            self._logged_fallback = True
            logger.info(
                "train.device=auto selects CPUs for %d worker(s): Ray reports %g GPU(s), and torch can use %g of them",
                train_config.workers,
                gpu_count,
                sum(min(node.gpus, node.cuda_device_count) for node in nodes),
            )
        return selected


def _list_nodes() -> list[RayNode]:
    import ray

    return [
        RayNode(
            node["NodeID"], node["NodeManagerHostname"], *(node["Resources"].get(name, 0) for name in ("CPU", "GPU"))
        )
        for node in ray.nodes()
        if node["Alive"]
    ]


def _probe_cuda_devices(nodes: Sequence[RayNode]) -> dict[str, int]:
    """Query torch on each node: the driver may have other hardware, or another build of torch."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    # The task reserves nothing, so it runs on a busy node. Its process exits, which releases the CUDA context.
    probe = ray.remote(num_cpus=0, max_calls=1, runtime_env={"env_vars": {_HIDE_UNRESERVED_GPUS: "0"}})(_count_devices)
    tasks = {
        node.id: probe.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node.id, soft=False)).remote()
        for node in nodes
    }
    counts = {}
    for node in nodes:
        try:
            counts[node.id] = ray.get(tasks[node.id])
        except ray.exceptions.RayError as error:
            logger.warning("Cannot count the CUDA devices on %s: %s", node.hostname, error)
    return counts


def _count_devices() -> int:
    from treewright.models.tensors.devices import count_cuda_devices

    return count_cuda_devices()


def validate_resource_request(train_config: TrainConfig, cpus: float | None = None, gpus: float = 1) -> None:
    """Reject an infeasible resource request early, before the corpus is prepared."""
    if get_ray_cluster_address():
        with open_ray_cluster() as cluster:
            cluster.share(train_config, cpus, gpus)
    elif not _has_session():
        if train_config.workers > 1 and train_config.workers * (cpus or train_config.threads) > (os.cpu_count() or 1):
            raise ClusterError(
                f"{train_config.workers} workers of {cpus or train_config.threads:g} CPUs do not fit this machine, "
                f"which has {os.cpu_count()}; change train.workers or train.threads"
            )
        if train_config.device == "cuda":
            from torch import cuda

            if train_config.workers > (device_count := cuda.device_count()):
                raise ClusterError(
                    f"train.device=cuda needs one GPU for each of train.workers={train_config.workers}, and torch "
                    f"finds {device_count} on this machine; set train.device=auto or reduce train.workers"
                )


def remove_orphaned_placement_groups() -> None:
    """Remove this job's placement groups whose creator actor died. Ray would retain them until the command exits."""
    import ray
    from ray._private.state import state
    from ray.core.generated.gcs_pb2 import PlacementGroupTableData as Group
    from ray.util.placement_group import PlacementGroup

    job_id = ray.JobID.from_hex(ray.get_runtime_context().get_job_id()).binary()
    for group in map(Group.FromString, state._connect_and_get_accessor().get_placement_group_table()):
        is_reserved = group.creator_job_id == job_id and group.state != Group.REMOVED and not group.is_detached
        if is_reserved and group.creator_actor_dead and not ray.ActorID(group.creator_actor_id).is_nil():
            ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID(group.placement_group_id)))


def _has_session() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


@contextmanager
def open_ray_cluster() -> Iterator[RayCluster]:
    """Yield the caller's Ray session, the cluster at `RAY_ADDRESS`, or a private cluster scoped to the block."""
    env_vars = {
        name: os.environ.setdefault(name, value) for name, value in (NO_TELEMETRY_ENVIRONMENT | RAY_SETTINGS).items()
    }
    if _has_session():
        yield RayCluster(private=len(sys.modules["ray"].nodes()) == 1)
        return
    restrict_ray_to_loopback()
    import ray

    address = get_ray_cluster_address()
    if address and address.startswith("ray://"):
        raise ClusterError(f"RAY_ADDRESS is {address}, and Ray Client cannot run a training; {RUN_ON_NODE_HINT}")
    with ExitStack() as stack, redirect_stdout(sys.stderr):  # Ray reports lost workers on standard output
        if address:
            init_options: dict[str, object] = {"address": address, "runtime_env": {"env_vars": env_vars}}
        else:
            # Not under TREEWRIGHT_HOME: Ray's Unix socket paths are limited to about 100 bytes.
            temporary_directory = tempfile.mkdtemp(prefix="ray-", dir=os.environ.get("RAY_TMPDIR", "/tmp"))
            stack.callback(shutil.rmtree, temporary_directory, ignore_errors=True)
            init_options = {"address": "local", "include_dashboard": False, "_temp_dir": temporary_directory}
        stack.callback(ray.shutdown)  # on the user's cluster, this only disconnects
        sigterm_handler = signal.getsignal(signal.SIGTERM)
        try:
            if address_match := re.fullmatch(r"\[?(.+?)]?:(\d+)", address or ""):  # Ray would retry for many minutes
                socket.create_connection((address_match[1], int(address_match[2])), timeout=30).close()
            ray.init(**init_options, log_to_driver=False, logging_level=logging.ERROR)
        except (OSError, ValueError, RuntimeError) as error:
            hint = f"; check RAY_ADDRESS, and {RUN_ON_NODE_HINT}" if address else ""
            raise ClusterError(f"cannot use Ray at {address or 'this machine'}: {error}{hint}") from None
        if callable(sigterm_handler) and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, sigterm_handler)  # Ray's handler aborts after 3 s, even during cleanup
        yield RayCluster(private=address is None)
