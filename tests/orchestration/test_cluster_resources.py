"""The choice between GPUs and CPUs, without a Ray cluster."""

import pytest
import torch

from treewright.models.config import TrainConfig
from treewright.orchestration.distributed import cluster
from treewright.orchestration.distributed.cluster import (
    ClusterError,
    RayCluster,
    RayNode,
    WorkerResources,
    select_resources,
    validate_resource_request,
)


def make_nodes(*resources):
    """Each argument is (CPUs, GPUs that Ray reports, CUDA devices that torch can use)."""
    return [RayNode(f"id{index}", f"host{index}", *amounts) for index, amounts in enumerate(resources)]


@pytest.mark.parametrize(
    ("device", "workers", "nodes", "expected_gpus"),
    [
        pytest.param("auto", 1, [(8, 0, 0)], 0, id="no GPU"),
        pytest.param("auto", 1, [(8, 1, 0)], 0, id="Apple Silicon, or a CPU build of torch"),
        pytest.param("auto", 2, [(8, 2, 0)], 0, id="enough GPUs, none usable"),
        pytest.param("auto", 2, [(8, 2, 1)], 0, id="Ray reports more GPUs than exist"),
        pytest.param("auto", 1, [(8, 1, 1)], 1, id="one worker, one GPU"),
        pytest.param("auto", 1, [(8, 1, 4)], 1, id="Ray manages a subset of the GPUs"),
        pytest.param("auto", 2, [(8, 1, 1)], 0, id="more workers than GPUs"),
        pytest.param("auto", 2, [(8, 0, 0), (4, 1, 1), (4, 1, 1)], 1, id="GPUs on other nodes"),
        pytest.param("auto", 2, [(8, 0, 0), (1, 2, 2)], 0, id="too few CPUs on the GPU node"),
        pytest.param("auto", 1, [(8, 1, 0), (8, 1, 1)], 0, id="one GPU node is unusable"),
        pytest.param("cpu", 1, [(8, 1, 1)], 0, id="cpu"),
        pytest.param("cuda", 2, [(8, 2, 2)], 1, id="cuda"),
    ],
)
def test_select_resources_reserves_only_usable_gpus(device, workers, nodes, expected_gpus):
    selected = select_resources(device, WorkerResources(workers, 1, 1, False), make_nodes(*nodes))
    assert selected == WorkerResources(workers, 1, expected_gpus, False)


@pytest.mark.parametrize(
    ("device", "workers", "nodes", "message"),
    [
        ("cuda", 2, [(8, 1, 1)], "1 GPUs do not fit the cluster, which has 8 CPUs and 1 GPUs"),
        ("cuda", 1, [(8, 1, 1), (8, 2, 0)], r"2 GPU\(s\) on host1, but torch can use 0"),
        ("auto", 3, [(2, 4, 4)], "0 GPUs do not fit the cluster, which has 2 CPUs"),
    ],
)
def test_select_resources_rejects_infeasible_request(device, workers, nodes, message):
    with pytest.raises(ClusterError, match=message):
        select_resources(device, WorkerResources(workers, 1, 1, False), make_nodes(*nodes))


@pytest.mark.parametrize(("workers", "expected_gpus", "expected_runs"), [(1, 0.25, 8), (2, 1, 1), (4, 0, 4)])
def test_cluster_share_probes_each_gpu_node_once(monkeypatch, workers, expected_gpus, expected_runs):
    probed_ids = []

    def probe(nodes):
        probed_ids.extend(node.id for node in nodes)
        return {node.id: 2 for node in nodes}

    monkeypatch.setattr(cluster, "_list_nodes", lambda: make_nodes((4, 0), (12, 2)))
    monkeypatch.setattr(cluster, "_probe_cuda_devices", probe)
    remote = RayCluster(private=False)
    for _ in range(2):
        selected = remote.share(TrainConfig(workers=workers), cpus=1, gpus=0.25)
        assert (selected.gpus, selected.fits()) == (expected_gpus, expected_runs)
    assert probed_ids == ["id1"]


def test_check_request_rejects_more_cuda_workers_than_devices(monkeypatch):
    monkeypatch.setattr(cluster.os, "cpu_count", lambda: 8)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    validate_resource_request(TrainConfig(device="cuda", workers=1))
    validate_resource_request(TrainConfig(device="auto", workers=2))
    with pytest.raises(ClusterError, match=r"train\.workers=2, and torch finds 1"):
        validate_resource_request(TrainConfig(device="cuda", workers=2))
