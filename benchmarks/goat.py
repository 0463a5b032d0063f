"""GOAT, a global transformer for large graphs (Kong et al., ICML 2023), at a workspace's scale.

Positions come from the graph's leading eigenvectors, where the paper uses node2vec.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

WIDTH, CODES, NEIGHBOURS, POSITIONS = 32, 32, 8, 16
_EPOCHS, _DECAY, _ENSEMBLE = 80, 0.9, 5


class Codebook(nn.Module):
    """k-means by moving averages. Its centres stand in for all nodes."""

    def __init__(self, nodes: Tensor) -> None:
        super().__init__()
        self.sums = nodes[torch.randperm(len(nodes))[:CODES]].clone()
        self.counts = torch.ones(len(self.sums))

    @torch.no_grad()
    def forward(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        """The centres, and how many nodes each has."""
        nearest = torch.cdist(nodes, self.sums / self.counts[:, None]).argmin(dim=1)
        members = nn.functional.one_hot(nearest, len(self.sums)).float()
        if self.training:
            self.counts = _DECAY * self.counts + (1 - _DECAY) * members.sum(dim=0)
            self.sums = _DECAY * self.sums + (1 - _DECAY) * members.T @ nodes
        return self.sums / self.counts[:, None], members.sum(dim=0)


class Goat(nn.Module):
    def __init__(self, features: Tensor, positions: Tensor, edges: Tensor) -> None:
        super().__init__()
        self.features, self.positions, self.edges = features, positions, edges
        self.encode = nn.Sequential(nn.Dropout(0.2), nn.Linear(features.shape[1], WIDTH))
        self.codebook = Codebook(self._nodes().detach())
        self.query, self.key = (nn.Linear(WIDTH + positions.shape[1], WIDTH) for _ in range(2))
        self.value = nn.Linear(WIDTH, WIDTH)
        self.local = nn.MultiheadAttention(WIDTH, num_heads=2, batch_first=True)
        self.classify = nn.Sequential(nn.ReLU(), nn.Dropout(0.2), nn.Linear(3 * WIDTH, 1))

    def _nodes(self) -> Tensor:
        return torch.cat([self.encode(self.features), self.positions], dim=1)

    def forward(self, rows: Tensor) -> Tensor:
        nodes = self._nodes()
        encoded, (centres, sizes) = nodes[:, :WIDTH], self.codebook(nodes)
        # A centre counts once for each of its nodes.
        logits = self.query(nodes[rows]) @ self.key(centres).T / WIDTH**0.5 + sizes.log()
        everywhere = logits.softmax(dim=1) @ self.value(centres[:, :WIDTH])
        sampled = encoded[torch.multinomial(self.edges[rows], NEIGHBOURS, replacement=True)]
        nearby, _ = self.local(encoded[rows, None], sampled, sampled, need_weights=False)
        # Kept apart, a node and its neighbours may count in opposite ways.
        return self.classify(torch.cat([encoded[rows], nearby[:, 0], everywhere], dim=1))[:, 0]


def goat_scores(
    features: NDArray, edges: NDArray, labelled: NDArray, attacks: NDArray, seed: int
) -> NDArray:
    """For every node, the log odds of an attack. `edges` has weights, and a loop at each node."""
    torch.manual_seed(seed)
    scale = edges.sum(axis=1) ** -0.5
    positions = np.linalg.eigh(scale[:, None] * edges * scale)[1][:, -POSITIONS:]
    tensors = (features, positions * (len(edges) / POSITIONS) ** 0.5, edges)
    model = Goat(*(torch.tensor(array, dtype=torch.float32) for array in tensors))
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=1e-3)
    rows, targets = torch.tensor(labelled), torch.tensor(attacks, dtype=torch.float32)
    for _ in range(_EPOCHS):
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(model(rows), targets).backward()
        optimiser.step()
    model.eval()
    with torch.no_grad():
        return sum(model(torch.arange(len(edges))) for _ in range(_ENSEMBLE)).numpy()
