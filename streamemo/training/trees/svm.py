"""The node fitter that both trainers share.

Each node is an SVM with the squared hinge loss, solved in the primal over a fixed set of support
vectors (Chapelle 2007). With every row as a support vector that is the exact SVM; with fewer it
is Nyström's approximation, which bounds the model's size and its cost for each utterance.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize, special

from streamemo.arrays import Bools, Floats, Ints
from streamemo.errors import StreamemoError
from streamemo.model.tree import Node, Tree, rbf_kernel
from streamemo.training.folds import inner_folds
from streamemo.training.progress import Progress, silent
from streamemo.training.training_set import TrainingSet, subsample

C_CHOICES = {"rbf": (0.3, 1.5, 8.0), "linear": (0.03, 0.3, 3.0)}
MOST_STEPS = 60
N_SUPPORT = 1500


@dataclass(frozen=True)
class SvmSettings:
    kernel: str = "rbf"
    c: float | None = None  # None chooses it at each node, by cross-validation
    gamma: float = 0.5  # over the total variance of a node's inputs
    n_support: int | None = None  # None is N_SUPPORT, or fewer after a network
    n_folds: int = 3

    def __post_init__(self) -> None:
        if self.kernel not in C_CHOICES:
            raise StreamemoError(f"unknown kernel {self.kernel!r}: use rbf or linear")
        enough = self.n_support is None or self.n_support > 1
        if not (self.gamma > 0 and (self.c is None or self.c > 0) and enough):
            raise StreamemoError("an SVM's C, gamma and number of support vectors must be positive")


@dataclass(frozen=True)
class Split:
    """What a trainer decides about a node."""

    left: tuple[int, ...]
    right: tuple[int, ...]
    mask: Bools


def fit_tree(
    classes: tuple[str, ...],
    rows: TrainingSet,
    splits: Sequence[Split | Node],
    svm: SvmSettings,
    seed: int,
    progress: Progress = silent,
) -> Tree:
    chosen = subsample(rows.weights, svm.n_support or N_SUPPORT, np.random.default_rng(seed))
    support = rows.inputs[chosen].astype(np.float16)  # now, so that the SVMs fit what is stored
    folds = inner_folds(rows.labels, rows.groups, svm.n_folds, seed)
    nodes: list[Node] = []
    for split in splits:
        progress("Fitting the SVMs", len(nodes) / len(splits), "")
        nodes.append(_fit_node(rows, folds, split, support.astype(np.float32), svm))
    progress("Fitting the SVMs", 1.0, "")
    return Tree(classes, tuple(nodes), support if svm.kernel == "rbf" else support[:0])


def _fit_node(
    rows: TrainingSet, folds: Ints, split: Split | Node, support: Floats, svm: SvmSettings
) -> Node:
    here = np.isin(rows.labels, split.left + split.right)
    inputs, weights, folds = rows.inputs[here] * split.mask, rows.weights[here], folds[here]
    is_left = np.isin(rows.labels[here], split.left)
    variance = float(np.square(support[:, split.mask]).sum(axis=1).mean()) or 1.0
    gamma = svm.gamma / variance if svm.kernel == "rbf" else 0.0
    if gamma:
        design, basis, spectrum = kernel_design(inputs, support * split.mask, gamma)
    else:
        design, basis, spectrum = _linear_design(inputs / variance**0.5)

    # One column for each C and each held-out fold, and a last that holds nothing out.
    choices = np.array([svm.c] if svm.c else C_CHOICES[svm.kernel], np.float32)
    n_folds = int(folds.max()) + 1
    trains = folds[:, None] != np.arange(n_folds + 1)
    costs = (weights[:, None, None] * choices[:, None] * trains[:, None]).reshape(len(inputs), -1)
    solution = _solve(design, basis, spectrum, np.where(is_left, 1, -1).astype(np.float32), costs)
    decisions = (design @ solution).reshape(len(inputs), len(choices), n_folds + 1)
    held_out = decisions[np.arange(len(inputs)), :, folds]

    fits = [_calibrate(column, is_left, weights) for column in held_out.T]
    best = int(np.argmin([loss for loss, _, _ in fits]))
    _, slope, offset = fits[best]
    final = slope * solution.reshape(-1, len(choices), n_folds + 1)[:, best, -1]
    goes_left = slope * held_out[:, best] + offset > branch_odds(split.left, split.right)
    recalls = [np.average(goes_left == is_left, weights=weights * s) for s in (is_left, ~is_left)]
    coefficients, bias = (final, final.sum()) if gamma else (final[:-1] / variance**0.5, final[-1])
    return Node(
        split.left,
        split.right,
        split.mask,
        gamma,
        coefficients.astype(np.float32),
        bias=float(bias + offset),
        recalls=(float(recalls[0]), float(recalls[1])),
    )


def branch_odds(left: tuple[int, ...], right: tuple[int, ...]) -> float:
    """The decision at which a node's evidence favours neither branch, whatever their sizes."""
    return float(np.log(len(left) / len(right)))


def kernel_design(inputs: Floats, support: Floats, gamma: float) -> tuple[Floats, Floats, Floats]:
    """The matrix whose product with the coefficients gives decisions; a basis in which the penalty
    is the plain squared length; and a row's mean square along each direction of that basis."""
    design = rbf_kernel(inputs, support, gamma)
    design += 1  # a constant in the kernel is the bias
    values, vectors = linalg.eigh(rbf_kernel(support, support, gamma) + 1, driver="evd")
    keep = values > 2e-7 * values[-1]  # the rest is rounding error
    return design, vectors[:, keep] / np.sqrt(values[keep]), values[keep] / len(support)


def _linear_design(inputs: Floats) -> tuple[Floats, Floats, Floats]:
    design = np.column_stack((inputs, np.ones(len(inputs), np.float32)))
    values, vectors = linalg.eigh(design.T @ design / len(design), driver="evd")
    return design, vectors, np.maximum(values, 0)


def _solve(design: Floats, basis: Floats, spectrum: Floats, signs: Floats, costs: Floats) -> Floats:
    """Minimise ½|w|² + Σ cost × hinge² for every column of `costs` at once: passing over `design`
    takes the time, and one pass serves them all."""
    step = (1 + spectrum[:, None] * costs.sum(axis=0)) ** -0.5  # evens out the curvature

    def objective(flat: Floats) -> tuple[float, Floats]:
        w = flat.reshape(step.shape).astype(np.float32) * step
        shortfall = np.maximum(1 - signs[:, None] * (design @ (basis @ w)), 0)
        pull = costs * shortfall
        value = np.sum(w * w, dtype=float) / 2 + np.sum(pull * shortfall, dtype=float)
        gradient = w - 2 * (((pull * signs[:, None]).T @ design) @ basis).T
        return float(value), (gradient * step).ravel().astype(float)

    options = {"maxiter": MOST_STEPS, "ftol": 1e-5}
    best = optimize.minimize(
        objective, np.zeros(step.size), jac=True, method="L-BFGS-B", options=options
    )
    coefficients: Floats = basis @ (best.x.reshape(step.shape).astype(np.float32) * step)
    return coefficients


def _calibrate(decisions: Floats, is_left: Bools, weights: Floats) -> tuple[float, float, float]:
    """Platt's sigmoid: its loss, slope and offset. His softened targets keep a node that made no
    mistake on a few clips from claiming certainty."""
    n_left, n_right = is_left.sum(), (~is_left).sum()
    targets = np.where(is_left, (n_left + 1) / (n_left + 2), 1 / (n_right + 2))
    share = weights / weights.sum(dtype=float)

    def objective(line: Floats) -> tuple[float, Floats]:
        odds = line[0] * decisions.astype(float) + line[1]
        error = share * (special.expit(odds) - targets)
        loss = share @ (np.logaddexp(0, odds) - targets * odds)
        return float(loss), np.array([error @ decisions, error.sum()])

    best = optimize.minimize(objective, [1.0, 0.0], jac=True, bounds=[(0.01, 50), (None, None)])
    return float(best.fun), float(best.x[0]), float(best.x[1])
