import numpy as np
import pytest
from scipy import special

from streamemo.model.tree import Node, Tree


def node(left, right, chance, mask=(True, True), gamma=0.0, weights=(0, 0)):
    return Node(
        left, right, np.array(mask), gamma, np.array(weights), special.logit(chance), (1, 1)
    )


def test_a_close_call_at_the_root_cannot_hide_the_likeliest_leaf():
    tree = Tree(
        ("a", "b", "c"), (node((0, 1), (2,), 0.55), node((0,), (1,), 0.6)), np.zeros((0, 2))
    )
    assert tree.probabilities(np.zeros((1, 2)))[0] == pytest.approx([0.33, 0.22, 0.45])


def test_an_rbf_node_sees_only_its_own_features():
    only_first = node((0,), (1,), 0.5, (True, False), gamma=0.5, weights=(2, -1))
    tree = Tree(("a", "b"), (only_first,), np.array([[0.0, 5], [3, -5]]))
    expected = 2 * np.exp(-0.5) - np.exp(-2)
    assert tree.decisions(np.array([[1.0, 0], [1, 99]]))[:, 0] == pytest.approx([expected] * 2)
