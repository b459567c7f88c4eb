from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from streamemo.model.network import LEAST_CHANCE, Network
from streamemo.model.parameters import Parameters
from streamemo.training import FeatureSet, Settings
from streamemo.training.corpus.clips import Clip
from streamemo.training.extraction.clip_features import Examples
from streamemo.training.network.adamw import AdamW
from streamemo.training.network.ensemble import FoldEnsemble, _gradients, member
from streamemo.training.network.stacking import reduce_inputs
from streamemo.training.pipeline import make_tree_inputs
from streamemo.training.sampling.sampler import make_samplers
from streamemo.training.sampling.table import make_table
from streamemo.training.sampling.voice_axes import find_voice_axes


def examples_of(features, emotions, speakers, corpora=None):
    n_rows = len(features)
    columns = zip(emotions, speakers, ["a"] * n_rows if corpora is None else corpora, strict=True)
    clips = [Clip(Path(str(n)), e, f"s{s}", str(c)) for n, (e, s, c) in enumerate(columns)]
    rows = np.arange(n_rows)
    return Examples(clips, np.float32(features), np.full(n_rows, 2.0), rows, 0 * rows)


def table_of(examples):
    return make_table(examples, examples.features, Parameters())


def samplers_of(examples, fading=0):
    return make_samplers(table_of(examples), fading, baseline=True, seed=0)


def fitted(inputs, labels):
    [sampler] = samplers_of(examples_of(inputs, labels.astype(str), range(len(labels))))
    ensemble = FoldEnsemble(sampler, np.arange(len(labels)) % 3, seed=0)
    ensemble.fit()
    return ensemble


def test_a_reduced_network_keeps_a_rule_that_no_line_can_draw():
    inputs = np.random.default_rng(0).standard_normal((3000, 20), np.float32)
    labels = (inputs[:, 3] * inputs[:, 7] > 0).astype(int)
    axes, [network] = reduce_inputs([fitted(inputs[:2000], labels[:2000])], inputs[:2000], 4)
    assert axes.shape == (20, 4)
    assert np.mean(network(inputs[2000:] @ axes).argmax(axis=1) == labels[2000:]) > 0.85
    extreme = network(1e4 * inputs @ axes)
    assert np.exp([extreme.min(), extreme.max()]) / 2 == pytest.approx(
        [LEAST_CHANCE, 1 + LEAST_CHANCE], rel=1e-3
    )


def test_what_a_network_learns_by_heart_never_reaches_the_tree():
    rng = np.random.default_rng(0)
    inputs, labels = rng.standard_normal((300, 200), np.float32), rng.integers(2, size=300)
    ensemble = fitted(inputs, labels)
    out_of_fold = ensemble.out_of_fold_outputs(inputs, np.arange(300))
    assert np.mean(ensemble.averaged(ensemble.hidden)(inputs).argmax(axis=1) == labels) > 0.95
    assert np.mean(out_of_fold.argmax(axis=1) == labels) < 0.6


def test_any_member_gives_the_learnt_features_and_they_hold_the_rule():
    inputs = np.random.default_rng(0).standard_normal((3000, 20), np.float32)
    labels = (inputs[:, 3] * inputs[:, 7] > 0).astype(int)
    ensemble = fitted(inputs[:2000], labels[:2000])
    by_scores = np.mean(
        ensemble.averaged(ensemble.hidden)(inputs[2000:]).argmax(1) == labels[2000:]
    )
    ensemble.give_features(inputs[:2000], 16)
    network, rows = ensemble.averaged(ensemble.hidden), np.arange(0, 2000, 3)
    features = network(inputs[2000:])
    assert features.shape == (1000, 16)
    line = LogisticRegression().fit(network(inputs[:2000]), labels[:2000])
    assert line.score(features, labels[2000:]) > by_scores > 0.8
    alone = member(network, 0)(inputs[rows])
    assert alone == pytest.approx(ensemble.out_of_fold_outputs(inputs[rows], rows), abs=0.02)
    assert np.corrcoef(alone[:, 0], network(inputs[rows])[:, 0])[0, 1] > 0.95


def test_the_loss_that_is_differentiated_is_the_cross_entropy_of_the_stored_network():
    rng = np.random.default_rng(0)
    inputs, targets = rng.normal(size=(7, 5)), rng.dirichlet([1, 1, 1], (1, 7))
    arrays = [rng.normal(0, 0.2, shape) for shape in [(5, 96), (5, 96), 96, 96, (1, 96, 3)]]

    def loss(arrays):
        network = Network(np.hstack(arrays[:2]), np.hstack(arrays[2:4]), arrays[4][0])
        return -np.sum(targets * np.log(np.exp(network(inputs)) / 3 - LEAST_CHANCE))

    for place, gradient in enumerate(_gradients(arrays, inputs, 1.0, targets)):
        step = 1e-5 * rng.normal(size=gradient.shape)
        up, down = ([a + s * step if a is arrays[place] else a for a in arrays] for s in (1, -1))
        assert np.sum(gradient * step) == pytest.approx((loss(up) - loss(down)) / 2, rel=0.02)


def test_adamw_reaches_the_minimum_less_what_decay_takes():
    array = np.array([5.0, 5.0])
    optimiser = AdamW([array], decay=0.1)
    for step in range(3000):
        optimiser.step([np.array([array[0] - 2, 0])], rate=0.01 * (1 - step / 3000))
    assert array == pytest.approx([2, 5 * np.exp(-0.1 * 15)], rel=0.02)


def test_no_member_hears_another_clip_of_the_speaker_that_it_scores():
    rng, speakers = np.random.default_rng(0), np.repeat(np.arange(60), 8)
    features = rng.standard_normal((60, 100))[speakers] + rng.normal(0, 0.1, (480, 100))
    examples = examples_of(features, rng.choice(["x", "y"], 60)[speakers], speakers)
    [rows] = make_tree_inputs(examples, Settings(network=True, n_learnt=0)).sets
    assert np.mean(rows.inputs.argmax(axis=1) == rows.labels) < 0.7


@pytest.mark.parametrize(
    ("features", "n_clips", "n_speakers", "expected"),
    [
        ("encoder", 400, 8, True),
        ("encoder", 399, 50, False),
        ("encoder", 900, 7, False),
        ("is09", 900, 50, False),
    ],
)
def test_only_a_large_corpus_gets_a_network_unasked(features, n_clips, n_speakers, expected):
    clips = [Clip(Path(str(n)), "x", str(n % n_speakers)) for n in range(n_clips)]
    assert Settings(features=FeatureSet(features)).suited_to(clips).network is expected
    assert Settings(network=not expected).suited_to(clips).network is not expected


@pytest.fixture
def an_actor_and_a_reader():
    """Anger adds 5, and the reader's voice 100."""
    emotions, speakers = (
        np.array(["anger", "neutral"] * 10 + ["neutral"] * 200),
        [0] * 20 + [1] * 200,
    )
    inputs = (5.0 * (emotions == "anger") + 100 * np.array(speakers))[:, None]
    return examples_of(inputs, emotions, speakers)


def test_neutral_only_speakers_borrow_the_others_emotions(an_actor_and_a_reader):
    _, sampler = samplers_of(an_actor_and_a_reader)
    inputs, labels = sampler.draw(np.arange(220))
    assert (labels[:20] == sampler.table.labels[:20]).all()
    assert 70 < np.sum(labels[20:] == 0) < 130
    assert inputs[labels == 0] == pytest.approx(5, abs=2.01)
    assert inputs[labels == 1] == pytest.approx(0, abs=1e-3)


def test_the_emotions_are_drawn_as_often_as_their_shares_say(an_actor_and_a_reader):
    sampler, _ = samplers_of(an_actor_and_a_reader)
    weights = np.where(np.arange(220) < 20, 30.0 * (sampler.table.labels == 0), 1)
    _, labels = sampler.draw(np.repeat(np.arange(220), 20 * weights.astype(int)))
    assert sampler.shifts.class_shares(weights) == pytest.approx([0.8, 0.2])
    assert np.mean(labels == 0) == pytest.approx(0.8, abs=0.02)


def test_fading_weakens_acted_emotions_and_leaves_neutral_alone(an_actor_and_a_reader):
    sampler, _ = samplers_of(an_actor_and_a_reader, fading=0.4)
    inputs, labels = sampler.draw(np.tile(np.arange(20), 50))
    assert (inputs[labels == 0].min(), inputs.max()) == pytest.approx((3, 5), abs=0.1)
    assert not inputs[labels == 1].any()


def test_two_voices_are_not_alike_for_coming_from_one_corpus():
    rng, speakers = np.random.default_rng(0), np.repeat(np.arange(200), 6)
    corpora = speakers % 2
    features = rng.standard_normal((200, 60))[speakers] + rng.normal(0, 0.3, (1200, 60))
    features[:, :5] += 10 * corpora[:, None] - 5
    examples = examples_of(features, ["neutral"] * 1200, speakers, corpora)
    axes = features @ find_voice_axes(table_of(examples))
    voices = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    assert np.vecdot(voices[::6], voices[1::6]).mean() > 0.8
    assert np.vecdot(voices[:-12], voices[12:]).mean() < 0.1
