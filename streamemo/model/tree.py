"""A binary tree of SVMs, evaluated with NumPy alone."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamemo.arrays import Floats


@dataclass(frozen=True)
class Node:
    """One SVM, whose decision is the calibrated log odds of its left branch."""

    left: tuple[int, ...]  # the classes below each branch
    right: tuple[int, ...]
    mask: np.ndarray  # the inputs that it uses
    gamma: float  # of its RBF kernel; 0 for a linear one
    weights: np.ndarray  # one for each of the tree's support vectors or, if linear, each input
    bias: float
    recalls: tuple[float, float]  # of each branch, cross-validated in training


@dataclass(frozen=True)
class Tree:
    """Nodes are in breadth-first order. They share one set of support vectors."""

    classes: tuple[str, ...]
    nodes: tuple[Node, ...]
    support: np.ndarray

    def probabilities(self, inputs: Floats) -> Floats:
        """(n, n_inputs) to (n, n_classes), as if all classes were equally common.

        A leaf's probability is the product along its path.
        """
        odds = self.decisions(inputs)
        left, right = self._paths
        return np.exp(-np.logaddexp(0, -odds) @ left - np.logaddexp(0, odds) @ right)

    def decisions(self, inputs: Floats) -> Floats:
        """(n, n_inputs) to (n, n_nodes)."""
        odds = np.empty((len(inputs), len(self.nodes)))
        for kernel in self._kernels:
            odds[:, kernel.columns] = kernel(inputs)
        return odds

    @cached_property
    def _paths(self) -> tuple[Floats, Floats]:
        classes = np.arange(len(self.classes))
        left = np.array([np.isin(classes, node.left) for node in self.nodes], float)
        return left, np.array([np.isin(classes, node.right) for node in self.nodes], float)

    @cached_property
    def _kernels(self) -> list[_Kernel]:
        """Nodes with the same inputs and width share the work of their kernel."""
        columns: dict[tuple[bytes, float], list[int]] = {}
        for index, node in enumerate(self.nodes):
            columns.setdefault((node.mask.tobytes(), node.gamma), []).append(index)
        support = self.support.astype(np.float32)
        return [_Kernel(self.nodes, shared, support) for shared in columns.values()]


class _Kernel:
    def __init__(self, nodes: tuple[Node, ...], columns: list[int], support: Floats) -> None:
        self.columns = columns
        self._mask, self._gamma = nodes[columns[0]].mask.astype(np.float32), nodes[columns[0]].gamma
        self._weights = np.array([nodes[n].weights for n in columns], np.float32).T
        self._biases = np.array([nodes[n].bias for n in columns], np.float32)
        self._support, self._norms = support, np.square(support) @ self._mask

    def __call__(self, inputs: Floats) -> Floats:
        inputs = inputs * self._mask
        if self._gamma:
            inputs = rbf_kernel(inputs, self._support, self._gamma, self._norms)
        return inputs @ self._weights + self._biases


def rbf_kernel(rows: Floats, columns: Floats, gamma: float, norms: Floats | None = None) -> Floats:
    """exp(-gamma × squared distance). `norms` are the columns' squared lengths, if known."""
    kernel: Floats = (2 * gamma * rows) @ columns.T
    kernel -= gamma * np.vecdot(rows, rows)[:, None]
    kernel -= gamma * (np.vecdot(columns, columns) if norms is None else norms)
    return np.exp(kernel, out=kernel)
