from unittest.mock import Mock

import pytest
import torch

from treewright.models.tensors.devices import choose_device


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (None, "cuda"),
        (RuntimeError("CUDA error: out of memory"), "cuda"),
        (RuntimeError("CUDA error: no kernel image is available for execution on the device"), "cpu"),
    ],
)
def test_choose_device_auto_skips_unsupported_architecture(monkeypatch, error, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(torch, "ones", Mock(side_effect=error))
    assert choose_device("auto").type == expected
