"""The tree of Le, Bang and Lee: a genetic search for each node's split and features."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs
from scipy.stats import false_discovery_control
from sklearn.feature_selection import f_classif

from streamemo.arrays import Bools, Floats, Ints
from streamemo.errors import StreamemoError
from streamemo.model.provenance import Provenance, Search
from streamemo.training.dask_cluster import share
from streamemo.training.folds import assign_folds, inner_folds
from streamemo.training.progress import Progress
from streamemo.training.training_set import TrainingSet, balanced, subsample
from streamemo.training.trees.estimator import TreeClassifier
from streamemo.training.trees.ga_fitness import FitnessSample, make_fitness_sample
from streamemo.training.trees.svm import Split, SvmSettings

N_ELITES = 2
TOURNAMENT = 3
UNSEEN_FOLDS = 4  # one speaker in this many is kept from the search, to check its mask
MOST_CHECK_ROWS = 2500
# A mask is kept if it gains this many standard errors on those speakers. One that only ties has
# most likely fitted its own folds, and makes a worse tree than no mask.
LEAST_GAIN = 1.0


@dataclass(frozen=True)
class GaSettings:
    population: int = 32
    generations: int = 40
    patience: int = 8  # generations without a better fitness before the search stops
    crossover: float = 0.9  # the chance that a child has two parents
    mutation: float = 0.02  # the chance that each feature bit flips
    n_folds: int = 3
    most_rows: int = 900

    def __post_init__(self) -> None:
        if self.population <= N_ELITES or min(self.generations, self.patience) < 1:
            raise StreamemoError("the GA needs a population of 3 or more, and a generation or more")
        if not (0 <= self.crossover <= 1 and 0 <= self.mutation <= 1):
            raise StreamemoError("the GA's crossover and mutation rates must be from 0 to 1")


class GATree(TreeClassifier):
    """The same `random_state` gives the same tree with any number of workers."""

    def __init__(
        self,
        ga: GaSettings | None = None,
        svm: SvmSettings | None = None,
        standardise: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.ga = ga
        self.svm = svm
        self.standardise = standardise
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _choose_splits(
        self, rows: TrainingSet, svm: SvmSettings, seed: int, progress: Progress
    ) -> tuple[list[Split], Provenance]:
        ga, rng = self.ga or GaSettings(), np.random.default_rng(seed)
        n_nodes = int(rows.labels.max())
        queue = deque([np.arange(n_nodes + 1)])
        splits: list[Split] = []
        searches: list[Search] = []
        shared = share(rows.inputs)
        with Parallel(self.n_jobs, batch_size=1) as parallel:

            def solve(sample: FitnessSample, masks: list[Bools]) -> list[Floats]:
                size = -(-len(masks) // effective_n_jobs(self.n_jobs)) or 1
                batches = (masks[at : at + size] for at in range(0, len(masks), size))
                results = parallel(
                    delayed(FitnessSample.decisions)(sample, shared, b) for b in batches
                )
                return [decisions for batch in results for decisions in batch]

            while queue:
                classes = queue.popleft()
                search, check = _fitness_samples(rows, classes, ga, svm, rng)
                history: list[float] = []
                for best, fitness in evolve(search, rows.inputs, ga, rng, solve):  # noqa: B007
                    history.append(fitness)
                    done = (len(splits) + len(history) / ga.generations) / n_nodes
                    step = f"node {len(splits) + 1}/{n_nodes}, generation {len(history)}"
                    progress("Genetic search", done, f"{step}, best fitness {fitness:.3f}")
                goes_right, mask = best[: len(classes)], best[len(classes) :]
                mask, scores = _checked(check, rows.inputs, goes_right, mask)
                left, right = classes[~goes_right], classes[goes_right]
                splits.append(Split(tuple(left.tolist()), tuple(right.tolist()), mask))
                searches.append(Search(tuple(history), *scores))
                queue.extend(branch for branch in (left, right) if len(branch) > 1)
        progress("Genetic search", 1.0, "")
        return splits, Provenance("ga", searches=tuple(searches))


def evolve(
    sample: FitnessSample,
    inputs: Floats,
    ga: GaSettings,
    rng: np.random.Generator,
    solve: Callable[[FitnessSample, list[Bools]], list[Floats]],
) -> Iterator[tuple[Bools, float]]:
    """Each generation's best chromosome, which is class bits then feature bits, and its fitness."""
    n_classes = int(sample.labels.max()) + 1
    population = _first_generation(sample, inputs, n_classes, ga.population, rng)
    decisions: dict[bytes, Floats] = {}
    record, n_stalled = -1.0, 0
    for _ in range(ga.generations):
        _repair(population, n_classes, rng)
        masks = {row[n_classes:].tobytes(): row[n_classes:] for row in population}
        new = [key for key in masks if key not in decisions]
        decisions.update(zip(new, solve(sample, [masks[key] for key in new]), strict=True))
        fitness = np.array(
            [sample.fitness(decisions[r[n_classes:].tobytes()], r[:n_classes]) for r in population]
        )
        ranked = population[np.lexsort((population.sum(axis=1), -fitness))]  # of equals, the leaner
        yield ranked[0], float(fitness.max())
        n_stalled = n_stalled + 1 if fitness.max() <= record else 0
        record = fitness.max()
        if n_stalled >= ga.patience:
            return
        population = np.concatenate((ranked[:N_ELITES], _breed(ranked, n_classes, ga, rng)))


def _first_generation(
    sample: FitnessSample, inputs: Floats, n_classes: int, size: int, rng: np.random.Generator
) -> Bools:
    """Half the masks are random, and half hold features that separate the classes on their own,
    without which a search among thousands would get nowhere. The first keeps every feature."""
    selected = inputs[sample.rows]
    chance = np.ones(selected.shape[1])
    if (varies := selected.std(axis=0) > 1e-6).any() and len(selected) > n_classes:
        with np.errstate(divide="ignore", invalid="ignore"):
            chance[varies] = f_classif(selected[:, varies].astype(float), sample.labels)[1]
    chance = np.nan_to_num(chance, nan=0)
    rank = np.argsort(np.argsort(chance, kind="stable")) / len(chance)
    masks = rng.random((size, len(rank))) < rng.uniform(0.5, 1, (size, 1))
    masks[1::2] = rank < np.geomspace(0.9, min(20 / len(rank), 0.2), size // 2)[:, None]
    # Features that only happen to suit these rows would score well in every fold.
    masks[1::2] &= false_discovery_control(chance) < 0.05
    masks[0] = True
    return np.hstack((rng.random((size, n_classes)) < 0.5, masks))


def _breed(ranked: Bools, n_classes: int, ga: GaSettings, rng: np.random.Generator) -> Bools:
    """Tournament selection, uniform crossover, and mutation by flipping bits."""
    shape = len(ranked) - N_ELITES, ranked.shape[1]
    mothers, fathers = ranked[rng.integers(len(ranked), size=(2, shape[0], TOURNAMENT)).min(2)]
    crosses = (rng.random(shape) < 0.5) & (rng.random((shape[0], 1)) < ga.crossover)
    rates = np.where(np.arange(shape[1]) < n_classes, 0.5 / n_classes, ga.mutation)
    children: Bools = np.where(crosses, fathers, mothers) ^ (rng.random(shape) < rates)
    return children


def _repair(population: Bools, n_classes: int, rng: np.random.Generator) -> None:
    """No empty branch or mask. The first class goes left, so mirror images cross as one split."""
    for row in population:
        row[:n_classes] ^= row[0]
        for bits in (row[1:n_classes], row[n_classes:]):
            if not bits.any():
                bits[rng.integers(len(bits))] = True


def _fitness_samples(
    rows: TrainingSet, classes: Ints, ga: GaSettings, svm: SvmSettings, rng: np.random.Generator
) -> tuple[FitnessSample, FitnessSample | None]:
    """The search's own sample and, if speakers can be spared, one that tests on others."""
    here = np.flatnonzero(np.isin(rows.labels, classes))
    labels, groups = np.searchsorted(classes, rows.labels[here]), rows.groups[here]
    weights, seed = balanced(labels, rows.weights[here]), int(rng.integers(2**31 - 1))
    unseen = assign_folds(labels, groups, UNSEEN_FOLDS, seed) == 0
    sides = [np.bincount(labels[side], minlength=len(classes)).min() for side in (unseen, ~unseen)]
    if min(sides) < ga.n_folds:
        unseen[:] = False

    def pick(side: Bools, most: int) -> Ints:
        return np.flatnonzero(side)[subsample(weights[side], most, rng)]

    picked = pick(~unseen, ga.most_rows)
    folds = inner_folds(labels[picked], groups[picked], ga.n_folds, seed)
    search = make_fitness_sample(here[picked], labels[picked], folds, svm)
    if not unseen.any():
        return search, None
    picked = np.concatenate([pick(side, MOST_CHECK_ROWS) for side in (unseen, ~unseen)])
    return search, make_fitness_sample(here[picked], labels[picked], unseen[picked] - 1, svm)


def _checked(
    check: FitnessSample | None, inputs: Floats, goes_right: Bools, mask: Bools
) -> tuple[Bools, list[float]]:
    """The mask to keep, and the scores on unseen speakers with the search's mask and with none."""
    if check is None:
        return mask, []
    everything = np.ones_like(mask)
    decisions = check.decisions(inputs, [mask, everything])
    masked, unmasked = (check.fitness(e, goes_right) for e in decisions)
    first, second = (check.predicts_right(e, goes_right) for e in decisions)
    standard_error = np.sqrt(np.sum(first != second)) / len(first)
    keeps = masked - unmasked >= LEAST_GAIN * standard_error
    return mask if keeps else everything, [masked, unmasked]
