"""Gradients summed in shared memory, by three workers."""

import subprocess
import sys

import pytest

_WORKER = """
import os, sys
from unittest import mock
import torch
from torch import distributed
from treewright.models.training import all_reduce
from treewright.models.training.all_reduce import SharedMemoryAllReduce
folder, rank = sys.argv[1], int(sys.argv[2])
all_reduce.SHARED_MEMORY_DIRECTORY = f"{folder}/shared"
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
distributed.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=3)
parameters = [torch.nn.Parameter(torch.zeros(shape)) for shape in [(), (2,), (7, 5), (0, 3), (1000,)]]

with mock.patch("os.posix_fallocate", side_effect=OSError("no room")):
    assert SharedMemoryAllReduce.among_workers(parameters) is None
with mock.patch("numpy.memmap", side_effect=FileNotFoundError) if rank == 2 else mock.MagicMock():  # another machine
    assert SharedMemoryAllReduce.among_workers(parameters) is None

shared = SharedMemoryAllReduce.among_workers(parameters)
distributed.barrier()
assert not os.listdir(all_reduce.SHARED_MEMORY_DIRECTORY)
torch.manual_seed(0)
for step in range(50):
    drawn = [[torch.randn_like(each) if torch.rand(()) < 0.5 else None for _ in range(3)] for each in parameters]
    for parameter, gradients in zip(parameters, drawn):
        parameter.grad = gradients[rank]
    shared.sum_gradients()
    for parameter, gradients in zip(parameters, drawn):
        if given := [each for each in gradients if each is not None]:
            assert torch.equal(parameter.grad, sum(given))
            parameter.grad.fill_(torch.nan)  # which must reach no other worker
        else:
            assert parameter.grad is None
distributed.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems use gloo")
def test_shared_memory_all_reduce_handles_missing_gradients(tmp_path):
    (tmp_path / "shared").mkdir()
    workers = [subprocess.Popen([sys.executable, "-c", _WORKER, tmp_path, str(rank)]) for rank in range(3)]
    try:
        assert [worker.wait(100) for worker in workers] == [0, 0, 0]
    finally:
        for worker in workers:
            worker.kill()
