"""One optimizer step: on one CPU, across data-parallel workers, or as a captured CUDA graph."""

from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from treewright.models.config import TrainConfig
from treewright.models.data.dataset import Batch
from treewright.models.network import Network
from treewright.models.tensors.devices import list_tensors, map_tensors, move_to_device
from treewright.models.training.all_reduce import SharedMemoryAllReduce


class Optimizer:
    def __init__(self, network: Network, config: TrainConfig, device: torch.device) -> None:
        self.config, self.device = config, device
        pretrained = [
            parameter
            for transformer in network.transformers()
            for parameter in transformer.parameters()
            if parameter.requires_grad
        ]
        for parameter in pretrained:
            parameter.requires_grad_(config.pretrained_rate > 0)
        self.parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self.module: nn.Module = network
        on_gpu = device.type == "cuda"
        self.workers = distributed.get_world_size() if distributed.is_initialized() else 1
        self.shared = SharedMemoryAllReduce.among_workers(self.parameters) if self.workers > 1 and not on_gpu else None
        if self.shared:
            for parameter in network.parameters():
                distributed.broadcast(parameter.detach(), 0)
        elif distributed.is_initialized():
            self.module = DistributedDataParallel(
                network, gradient_as_bucket_view=True, find_unused_parameters=bool(config.pretrained_epochs)
            )
            self.module.broadcast_buffers = (
                # Buffers are constant. The constructor's argument for this has different names across torch versions.
                False
            )
        fixed_shapes = (
            all(member.encoder.fixed_shapes for member in network.members) and not network.needs_source_tokens
        )
        self.uses_cuda_graphs = on_gpu and fixed_shapes and self.module is network
        # The networks' gradients are independent, and the loss is their mean.
        self.clip_norm = config.clip_norm / (len(network.members) + (network.reconstructor is not None)) ** 0.5
        pretrained_set = set(pretrained)
        groups: list[dict[str, Any]] = [
            {"params": [parameter for parameter in self.parameters if parameter not in pretrained_set]}
        ]
        if pretrained_set and config.pretrained_rate:
            groups.append({"params": pretrained})
        # Learning rates are tensors, so that a captured graph reads their updates.
        groups = [group | {"lr": torch.zeros((), device=device)} for group in groups]
        self.adam = torch.optim.AdamW(groups, weight_decay=config.weight_decay, fused=True, capturable=on_gpu)
        self._graph_runner = _CudaGraphRunner(self) if self.uses_cuda_graphs else None

    def step(self, batch: Batch, learning_rate: float, pretrained_rate: float = 0.0) -> Tensor:
        """Update the weights and return this worker's part of the loss, without synchronizing with the device."""
        for group, group_rate in zip(self.adam.param_groups, (learning_rate, pretrained_rate), strict=False):
            group["lr"].fill_(group_rate)
        return (
            self._graph_runner.step(batch)
            if self._graph_runner
            else self.run_eager_step(move_to_device(batch, self.device))
        )

    def backward(self, batch: Batch) -> Tensor:
        self.adam.zero_grad()
        loss: Tensor = self.module(*batch, self.config.label_smoothing)
        # DDP averages gradients, but each worker's loss is already divided by the global example count.
        torch.autograd.backward(loss if self.shared else loss * self.workers)
        if self.shared:
            self.shared.sum_gradients()
        return loss.detach()

    def run_eager_step(self, batch: Batch) -> Tensor:
        loss = self.backward(batch)
        norm = nn.utils.get_total_norm(
            [parameter.grad for parameter in self.parameters if parameter.grad is not None], foreach=True
        )
        # Gradient clipping: the fused kernel divides each gradient by `grad_scale`, which avoids a separate pass.
        self.adam.grad_scale = (norm / self.clip_norm).clamp(min=1)  # type: ignore[attr-defined]
        self.adam.step()
        return loss


class _CudaGraphRunner:
    """Replays each step as a CUDA graph, which avoids launching thousands of small kernels from Python."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        self.pool = torch.cuda.graph_pool_handle()
        self.warmed_up_shapes: set[Hashable] = set()
        self.captured_graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def step(self, batch: Batch) -> Tensor:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            loss = self._run_step(batch)
        torch.cuda.current_stream().wait_stream(self.stream)
        return loss

    def _run_step(self, batch: Batch) -> Tensor:
        shape = map_tensors(batch, lambda tensor: tensor.shape)
        # The first run of a shape initializes libraries, which cannot be captured.
        if shape not in self.warmed_up_shapes:
            self.warmed_up_shapes.add(shape)
            return self.optimizer.run_eager_step(move_to_device(batch, self.optimizer.device))
        if shape not in self.captured_graphs:
            static_batch, graph = move_to_device(batch, self.optimizer.device), torch.cuda.CUDAGraph()
            self.optimizer.adam.zero_grad()
            self.stream.synchronize()
            graph.capture_begin(self.pool)
            loss = self.optimizer.run_eager_step(static_batch)
            graph.capture_end()
            self.captured_graphs[shape] = graph, list_tensors(static_batch), loss
        graph, inputs, loss = self.captured_graphs[shape]
        for static_input, tensor in zip(inputs, list_tensors(batch), strict=True):
            static_input.copy_(tensor.pin_memory(), non_blocking=True)
        graph.replay()
        return loss.clone()
