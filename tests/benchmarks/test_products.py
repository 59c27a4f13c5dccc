from pathlib import Path

import torch


def test_count_flops_counts_each_matmul_once(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks.products import count_flops

    rows, weight = torch.ones(6, 8), torch.ones(5, 8)

    def run_matmuls():
        torch.nn.functional.linear(rows, weight).addmm_(rows, weight.T).tanh()
        torch.bmm(rows.expand(3, 6, 8), weight.T.expand(3, 8, 5))
        torch.mv(rows, weight[0])  # which calls addmv_

    assert count_flops(run_matmuls) == {"aten::mm": 480, "aten::addmm_": 480, "aten::bmm": 3 * 480, "aten::mv": 96}
