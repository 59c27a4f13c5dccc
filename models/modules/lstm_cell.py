"""One decoder step (TRANX §2.3). Training and beam search share `lstm_cell_forward` and `apply_attention`."""

from typing import NamedTuple

import torch
from torch import Tensor

from treewright.models.modules.layers import tanh


class LstmState(NamedTuple):
    """The new state of an LSTM cell, and the activations that its backward pass needs. Each is (..., size)."""

    hidden: Tensor
    cell: Tensor
    previous_cell: Tensor
    gates: Tensor  # (..., 3 * size): the output, input and forget gates, concatenated
    output_gate: Tensor
    input_gate: Tensor
    forget_gate: Tensor
    candidate: Tensor
    cell_tanh: Tensor


def lstm_cell_forward(preactivations: Tensor, previous_cell: Tensor) -> LstmState:
    """Run one LSTM step.

    Args:
        preactivations: (..., 4 * size), ordered as output gate, input gate, forget gate, candidate.
        previous_cell: (..., size).
    """
    size = previous_cell.shape[-1]
    gates, candidate = preactivations.split_with_sizes((3 * size, size), -1)
    gates, candidate = gates.sigmoid(), tanh(candidate)
    output_gate, input_gate, forget_gate = gates.split_with_sizes((size, size, size), -1)
    cell = torch.addcmul(forget_gate * previous_cell, input_gate, candidate)
    cell_tanh = tanh(cell)
    return LstmState(
        output_gate * cell_tanh, cell, previous_cell, gates, output_gate, input_gate, forget_gate, candidate, cell_tanh
    )


def lstm_cell_backward(lstm: LstmState, d_hidden: Tensor, d_cell: Tensor, d_preactivations: Tensor) -> None:
    """Backward pass of `lstm_cell_forward`, in place.

    Fills `d_preactivations` (..., 4 * size) and overwrites `d_cell` (..., size) with the previous cell's gradient.
    """
    size, aten = d_cell.shape[-1], torch.ops.aten
    d_cell.addcmul_(aten.tanh_backward.default(d_hidden, lstm.cell_tanh), lstm.output_gate)
    d_output_gate, d_input_gate, d_forget_gate, d_candidate = d_preactivations.split_with_sizes(
        (size, size, size, size), -1
    )
    torch.mul(d_hidden, lstm.cell_tanh, out=d_output_gate)
    torch.mul(d_cell, lstm.candidate, out=d_input_gate)
    torch.mul(d_cell, lstm.previous_cell, out=d_forget_gate)
    d_gates = d_preactivations.narrow(-1, 0, 3 * size)
    aten.sigmoid_backward.grad_input(d_gates, lstm.gates, grad_input=d_gates)
    aten.tanh_backward.grad_input(d_cell * lstm.input_gate, lstm.candidate, grad_input=d_candidate)
    d_cell.mul_(lstm.forget_gate)
