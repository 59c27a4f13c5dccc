"""Small layers shared by the encoders and the decoder."""

from collections.abc import Callable
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LOG_ZERO = -1e9  # log(0), but finite so that a fully masked row produces no NaN
_FAST_TANH_MIN_ELEMENTS = 4096  # from this size, four fast kernels take less time than one tanh
Value = TypeVar("Value")


def sample_dropout_mask(shape: tuple[int, ...], rate: float, reference: Tensor) -> Tensor:
    """Sample a scaled dropout mask. On CPU, uniform sampling is about 4 times as fast as `nn.Dropout`'s Bernoulli."""
    return reference.new_empty(shape).uniform_().ge_(rate).div_(1 - rate)


def tanh(values: Tensor) -> Tensor:
    """Compute tanh through sigmoid, which is over 3 times as fast on CPU. The absolute error is below 3e-7."""
    if (
        values.numel() < _FAST_TANH_MIN_ELEMENTS
        or values.requires_grad
        or not values.is_cpu
        or values.dtype != torch.float32
    ):
        return values.contiguous().tanh()
    return (values * 2).sigmoid_().mul_(2).sub_(1)


class Dropout(nn.Module):
    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    @property
    def active(self) -> bool:
        return self.training and self.rate > 0

    def forward(self, values: Tensor) -> Tensor:
        return values * sample_dropout_mask(values.shape, self.rate, values) if self.active else values


class CachedModule(nn.Module):
    """A module that, during inference, caches values that depend only on its weights."""

    def __init__(self) -> None:
        super().__init__()
        self._remembered: dict[str, Any] = {}

    @property
    def is_caching(self) -> bool:
        return not self.training and torch.is_inference_mode_enabled()

    def get_cached(self, compute: Callable[[], Value]) -> Value:
        """Return `compute()`. During inference, the result is cached under `compute.__name__`."""
        if not self.is_caching:
            return compute()
        if compute.__name__ not in self._remembered:
            self._remembered[compute.__name__] = compute()
        value: Value = self._remembered[compute.__name__]
        return value

    def memory(self) -> object:
        """Return an object whose identity changes whenever the cache is cleared."""
        return self._remembered

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_remembered": {}}  # copying would lose the aliasing between cached tensors

    def train(self, mode: bool = True) -> Self:
        self._remembered = {}
        return super().train(mode)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._remembered = {}
        super()._load_from_state_dict(*args, **kwargs)

    def _apply(self, *args: Any, **kwargs: Any) -> Any:
        self._remembered = {}  # the weights change device or dtype
        return super()._apply(*args, **kwargs)  # type: ignore[no-untyped-call]


class ProjectedEmbedding(CachedModule):
    """An embedding followed by a linear projection, which is computed once per distinct id."""

    def __init__(self, id_count: int, size: int, output_size: int, bias: bool) -> None:
        super().__init__()
        self.embedding = nn.Embedding(id_count, size)
        self.projection = nn.Linear(size, output_size, bias)

    def forward(self, ids: Tensor) -> Tensor:
        """(rows,) -> (rows, output_size)"""
        if self.is_caching:
            return self.get_cached(self._project_all_embeddings).index_select(0, ids)
        if ids.is_cuda:  # `unique` would synchronize with the device
            return F.linear(self.embedding(ids), self.projection.weight, self.projection.bias)
        unique_ids, inverse = torch.unique(ids, return_inverse=True)
        return F.embedding(inverse, self.projection(self.embedding(unique_ids)))

    def _project_all_embeddings(self) -> Tensor:
        return F.linear(self.embedding.weight, self.projection.weight, self.projection.bias)
