import subprocess
import sys

import msgspec
import numpy as np
import pytest
from scipy.cluster import hierarchy
from sklearn.cluster import KMeans
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from streamemo.training import GaSettings, GATree, SvmSettings, WardTree
from streamemo.training.dask_cluster import on_cluster
from streamemo.training.folds import assign_folds
from streamemo.training.trees.ga_fitness import make_fitness_sample
from streamemo.training.trees.ward import branches
from tests.helpers import free_port

SMALL_GA = GaSettings(population=10, generations=6)
PAPER_EMOTIONS = np.array(["neutral", "joy", "sadness", "anger", "fear", "disgust", "surprise"])
PAPER_MATRIX = [
    [120, 2, 47, 4, 34, 35, 1],
    [6, 136, 0, 29, 5, 12, 55],
    [42, 1, 110, 0, 63, 26, 1],
    [1, 41, 2, 139, 1, 3, 16],
    [34, 4, 58, 0, 70, 33, 4],
    [29, 7, 43, 2, 35, 84, 24],
    [2, 58, 2, 21, 3, 16, 101],
]


def blobs(n_rows=240, n_noise=6, seed=0):
    """Classes 0 and 1 overlap, as do 2 and 3, and the two pairs are far apart."""
    rng, labels = np.random.default_rng(seed), np.arange(n_rows) % 4
    inputs = rng.normal(size=(n_rows, 2 + n_noise))
    inputs[:, :2] += np.column_stack([8 * (labels // 2), 2.5 * (labels % 2)])
    return inputs, labels, np.arange(n_rows) // 4 % 12


def fingerprint(estimator):
    return msgspec.json.encode(estimator.tree_, enc_hook=np.ndarray.tolist)


@parametrize_with_checks([WardTree("1nn"), GATree(GaSettings(population=4, generations=2))])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def test_ward_on_the_papers_matrix_splits_off_neutral_before_disgust():
    forks = branches(hierarchy.linkage(np.array(PAPER_MATRIX, float), "ward"))
    assert {frozenset(" ".join(PAPER_EMOTIONS[list(side)]) for side in fork) for fork in forks} == {
        frozenset(["joy anger surprise", "neutral sadness fear disgust"]),
        frozenset(["anger", "joy surprise"]),
        frozenset(["joy", "surprise"]),
        frozenset(["neutral", "sadness fear disgust"]),  # the paper has disgust here
        frozenset(["disgust", "sadness fear"]),
        frozenset(["sadness", "fear"]),
    }
    sides = KMeans(2, n_init=10, random_state=0).fit_predict(PAPER_MATRIX)
    assert tuple(np.flatnonzero(sides == sides[0])) in forks[0]


@pytest.mark.parametrize("trainer", [WardTree(random_state=0), GATree(SMALL_GA, random_state=0)])
def test_the_root_parts_what_is_never_confused_and_probabilities_are_calibrated(trainer):
    trainer.fit(*blobs())
    root = trainer.tree_.nodes[0]
    assert {root.left, root.right} == {(0, 1), (2, 3)}
    inputs, labels, _ = blobs(4000, seed=1)
    accuracy = trainer.score(inputs, labels)
    assert accuracy > 0.84
    assert trainer.predict_proba(inputs).max(axis=1).mean() == pytest.approx(accuracy, abs=0.04)


def test_ward_clusters_the_worst_classifier_unless_told():
    clustering = WardTree(random_state=0).fit(*blobs()).provenance_.clustering
    assert len(clustering.errors) == 7
    assert clustering.errors[clustering.chosen] == max(clustering.errors.values())
    assert WardTree("svm").fit(*blobs()).provenance_.clustering.chosen == "svm"


def test_the_ga_finds_two_features_among_thousands_and_never_loses_its_best():
    trainer = GATree(random_state=0).fit(*blobs(n_noise=3000))
    for node, search in zip(trainer.tree_.nodes, trainer.provenance_.searches, strict=True):
        assert list(search.best_fitness) == sorted(search.best_fitness)
        assert node.mask[:2].any()
    assert trainer.tree_.nodes[0].mask.sum() < 300
    assert trainer.score(*blobs(n_noise=3000, seed=1)[:2]) > 0.75


def test_a_rare_class_counts_as_much_as_a_common_one():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], [1000, 50])
    trainer = WardTree("1nn", random_state=0).fit(rng.normal(2 * labels)[:, None], labels)
    assert trainer.predict_proba([[1.0]])[0, 0] == pytest.approx(0.5, abs=0.12)


def test_a_linear_node_is_liblinears_svm():
    inputs, labels, _ = blobs()
    inputs = (inputs - inputs.mean(0)) / inputs.std(0)
    node = WardTree("1nn", SvmSettings("linear", c=1.0)).fit(inputs, labels % 2).tree_.nodes[0]
    expected = LinearSVC(C=1).fit(inputs / np.sqrt(8), labels % 2 == node.left[0]).coef_[0]
    unit = node.weights / np.linalg.norm(node.weights)
    np.testing.assert_allclose(unit, expected / np.linalg.norm(expected), atol=0.01)


def test_fitness_is_the_cross_validated_mean_of_the_branch_recalls():
    inputs, labels, groups = blobs()
    inputs, folds, goes_right = (
        inputs.astype(np.float32),
        assign_folds(labels, groups, 3),
        np.array([0, 1, 0, 1], bool),
    )
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    mask = np.arange(8) % 2 == 1
    sample = make_fitness_sample(np.arange(240), labels, folds, SvmSettings(c=1.0))
    kernel = rbf_kernel(inputs[:, mask], gamma=0.5 / np.square(inputs[:, mask]).sum(1).mean()) + 1
    right = np.zeros(240, bool)
    for test in (folds == fold for fold in range(3)):
        machine = KernelRidge(0.5, kernel="precomputed").fit(
            kernel[~test][:, ~test], goes_right[labels[~test]] - 0.5
        )
        right[test] = machine.predict(kernel[test][:, ~test]) > 0
    expected = (right[goes_right[labels]].mean() + 1 - right[~goes_right[labels]].mean()) / 2
    assert sample.fitness(sample.decisions(inputs, [mask])[0], goes_right) == pytest.approx(
        expected
    )


def test_the_same_seed_gives_the_same_tree_with_any_workers():
    one, two, other = (
        GATree(SMALL_GA, n_jobs=n, random_state=s).fit(*blobs(n_noise=40))
        for n, s in [(1, 0), (2, 0), (1, 1)]
    )
    assert fingerprint(one) == fingerprint(two) != fingerprint(other)


def test_two_dask_workers_give_the_same_tree_and_get_the_matrix_once():
    distributed = pytest.importorskip("distributed")
    address, dask = f"tcp://127.0.0.1:{free_port()}", [sys.executable, "-m", "dask"]
    local = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [[*dask, "scheduler", "--host", address, *local]]
    commands += [
        [*dask, "worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny", *local]
    ] * 2
    processes = [subprocess.Popen(command, stderr=subprocess.DEVNULL) for command in commands]
    try:
        with distributed.Client(address, timeout=40, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=40)
            with on_cluster(address):
                remote = GATree(SMALL_GA, n_jobs=-1, random_state=0).fit(*blobs(n_noise=40))
            assert client.amm.running()
            n_tasks = client.run(lambda dask_worker: dask_worker.state.executed_count)
            actions = client.run_on_scheduler(
                lambda dask_scheduler: [e["action"] for _, e in dask_scheduler.get_events("all")]
            )
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert min(n_tasks.values()) > 0
    assert actions.count("scatter") == 1
    assert fingerprint(remote) == fingerprint(
        GATree(SMALL_GA, random_state=0).fit(*blobs(n_noise=40))
    )
