"""The bi-directional K-hop graph encoder of Graph2Tree (§2, equations 1 to 5)."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from treewright.models.config import ModelConfig
from treewright.models.encoders.base import Encoder, Encoding, Group, encode_words
from treewright.models.modules.bilstm import BiLstm
from treewright.models.modules.layers import CachedModule
from treewright.models.sources import SourceBatch
from treewright.models.tensors.packing import PackingIndex
from treewright.models.vocabulary import Vocabulary


class Edges(NamedTuple):
    """Directed edges between packed rows. Padding edges point to one extra row, which is then dropped."""

    senders: Tensor  # (edges,)
    receivers: Tensor  # (edges,)
    degrees: Tensor  # (rows + 1,)
    inverse_degrees: Tensor  # (rows + 1, 1)


class MeanAggregator(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()

    def forward(self, nodes: Tensor, edges: Edges) -> Tensor:
        """(rows, size) -> (rows + 1, size); zero for a node with no neighbors"""
        sums = nodes.new_zeros(len(edges.degrees), nodes.shape[1])
        sums.index_add_(0, edges.receivers, nodes.index_select(0, edges.senders))
        return sums.mul_(edges.inverse_degrees)


class MaxAggregator(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.message = nn.Linear(size, size)

    def forward(self, nodes: Tensor, edges: Edges) -> Tensor:
        messages = self.message(nodes).relu().index_select(0, edges.senders)
        pooled = nodes.new_zeros(len(edges.degrees), nodes.shape[1])
        return pooled.scatter_reduce(0, edges.receivers[:, None].expand_as(messages), messages, "amax")


class LstmAggregator(nn.Module):
    """Runs an LSTM over each node's neighbors, in edge order."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(size, size)

    def forward(self, nodes: Tensor, edges: Edges) -> Tensor:
        receivers, order = edges.receivers.sort(stable=True)
        is_valid = receivers < len(nodes)
        receivers, senders = receivers[is_valid], edges.senders[order[is_valid]]
        neighbor_ranks = torch.arange(len(receivers), device=nodes.device) - torch.searchsorted(receivers, receivers)
        degrees = torch.cat([edges.degrees[:-1], edges.degrees.new_zeros(1)])
        neighbors = receivers.new_zeros(max(1, int(degrees.max())), len(degrees))  # (max_degree, rows + 1)
        neighbors[neighbor_ranks, receivers] = senders
        states: Tensor = self.lstm(nodes[neighbors])[0]
        return states[degrees - 1, torch.arange(len(degrees), device=nodes.device)] * (degrees > 0)[:, None]


_AGGREGATORS = {"mean": MeanAggregator, "max": MaxAggregator, "lstm": LstmAggregator}


class Hop(nn.Module):
    """One round of message passing in both directions, which share W^k."""

    def __init__(self, aggregator: str, input_size: int, size: int) -> None:
        super().__init__()
        self.aggregators = nn.ModuleList([_AGGREGATORS[aggregator](input_size) for _ in range(2)])
        self.combine = nn.Linear(2 * input_size, size)

    def forward(self, nodes: list[Tensor], directions: list[Edges]) -> list[Tensor]:
        """(rows, input_size) -> (rows, size), per direction. W^k is applied in halves to avoid a concatenation."""
        self_weight, neighbor_weight = self.combine.weight.T.chunk(2)
        forward_self = torch.addmm(self.combine.bias, nodes[0], self_weight)
        backward_self = forward_self if nodes[1] is nodes[0] else torch.addmm(self.combine.bias, nodes[1], self_weight)
        return [
            torch.addmm(self_term, aggregator(node_states, edges)[:-1], neighbor_weight).relu_()
            for self_term, aggregator, node_states, edges in zip(
                (forward_self, backward_self), self.aggregators, nodes, directions, strict=True
            )
        ]


class GraphEncoder(Encoder, CachedModule):
    def __init__(self, config: ModelConfig, vocabulary: Vocabulary, options: Any) -> None:
        super().__init__(config, vocabulary, options)
        size = config.encoder_size
        self.group_count = 2 if vocabulary.labels else 1
        self.fixed_shapes = config.aggregator != "lstm"
        self.residual = config.residual
        self.label_embedding = nn.Embedding(len(vocabulary.labels) + 1, config.word_size) if vocabulary.labels else None
        self.features = BiLstm(config.word_size, size) if config.bilstm else nn.Linear(config.word_size, size)
        self.hops = nn.ModuleList(
            Hop(config.aggregator, size // 2 if hop else size, size // 2) for hop in range(config.hops)
        )
        self.pool = nn.Linear(size, size)

    def forward(self, batch: SourceBatch) -> Encoding:
        assert batch.labels is not None and batch.edges is not None
        masks = [batch.words >= 0]
        if isinstance(self.features, BiLstm):
            features, _ = encode_words(self, self.features, batch.words, batch.features)
        else:
            embedded = self.embed(batch.words)
            features = self.features(embedded if batch.features is None else embedded + batch.features)
        if self.label_embedding is not None:
            labels = nn.functional.embedding(batch.labels.clamp(min=0), self.get_cached(self._compute_label_features))
            features = torch.cat([features, labels], 1)
            masks.append(batch.labels >= 0)
        mask = torch.cat(masks, 1)  # (batch_size, node_count)
        packing = PackingIndex.from_mask(mask)
        features = packing.pack(features)  # (rows, size)
        directions = self._build_directed_edges(batch.edges, packing, mask.shape[1], features)

        direction_states = [features, features]
        for hop_index, hop in enumerate(self.hops):
            updates = hop(direction_states, directions)
            direction_states = (
                list(map(torch.add, direction_states, updates)) if self.residual and hop_index else updates
            )
        nodes = torch.cat(direction_states, 1)  # (rows, size)
        nodes = self.dropout(nodes + features if self.residual else nodes)

        pooled = packing.unpack(self.pool(nodes)).masked_fill(~mask[:, :, None], -torch.inf)
        # `max` also computes the indices, which only the backward pass needs.
        summary = pooled.max(1).values if pooled.requires_grad else pooled.amax(1)
        states = packing.unpack(nodes).split_with_sizes([group_mask.shape[1] for group_mask in masks], 1)
        return Encoding([Group(*group) for group in zip(states, masks, strict=True)], summary)

    def _compute_label_features(self) -> Tensor:
        """Encode each label once per batch, since a syntax node's text is only its label: (label_count, size)"""
        assert self.label_embedding is not None
        embeddings = self.label_embedding.weight
        if not isinstance(self.features, BiLstm):
            return self.features.forward(embeddings)
        return self.features.forward(embeddings[:, None], embeddings.new_ones(len(embeddings), dtype=torch.int64))[1]

    @staticmethod
    def _build_directed_edges(edges: Tensor, packing: PackingIndex, node_count: int, features: Tensor) -> list[Edges]:
        """Merge `edges` (batch_size, max_edges, 2) into one graph over packed rows: forward edges, backward edges."""
        row_count, is_valid = len(features), ((edges >= 0) & (edges < node_count)).all(2)
        node_offsets = torch.arange(len(edges), device=edges.device)[:, None, None] * node_count
        endpoints = edges.clamp(0, node_count - 1) + node_offsets
        if packing.packed_index is not None:
            endpoints = packing.packed_index[endpoints]
        edge_packing = PackingIndex.from_mask(is_valid)
        # (2, edges) and (edges,)
        endpoints, is_valid = edge_packing.pack(endpoints).T.contiguous(), edge_packing.pack(is_valid)
        receivers = endpoints.masked_fill(~is_valid, row_count)
        degrees = endpoints.new_zeros(2, row_count + 1).scatter_add_(
            1, receivers, endpoints.new_ones(1, 1).expand_as(endpoints)
        )
        inverse_degrees = degrees.clamp(min=1).to(features.dtype).reciprocal()[:, :, None]
        return [
            Edges(
                endpoints[1 - receiver_axis],
                receivers[receiver_axis],
                degrees[receiver_axis],
                inverse_degrees[receiver_axis],
            )
            for receiver_axis in (1, 0)
        ]
