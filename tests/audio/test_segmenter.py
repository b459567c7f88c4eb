import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamemo.audio.segmenter import Boundary, Segmenter
from tests.helpers import RATE, voice


def silence(duration_s):
    return np.zeros(round(duration_s * RATE), np.float32)


def cut(*chunks):
    segmenter, utterances, samples = Segmenter(RATE), [], []
    for piece in [p for chunk in chunks for p in segmenter.feed(chunk)] + [*segmenter.interrupt()]:
        if isinstance(piece, Boundary):
            if piece.long_enough:
                utterances.append((piece.start_s, piece.end_s, np.concatenate(samples).tobytes()))
            samples = []
        else:
            samples.append(piece)
    return utterances


def test_an_utterance_has_its_pre_roll_and_exactly_its_samples():
    audio = np.concatenate([silence(0.99), voice(150, 0.9), silence(1)])
    ((start_s, end_s, data),) = cut(audio)
    assert (start_s, end_s) == pytest.approx((0.9, 1.89))
    assert data == audio[7200:15120].tobytes()


@pytest.mark.parametrize(("pause_s", "n_utterances"), [(0.2, 1), (0.4, 2)])
def test_only_a_pause_longer_than_the_hangover_splits(pause_s, n_utterances):
    assert (
        len(cut(silence(0.3), voice(150, 0.6), silence(pause_s), voice(150, 0.6))) == n_utterances
    )


def test_a_click_and_steady_noise_are_not_utterances():
    assert cut(silence(0.5), voice(150, 0.1), silence(1)) == []
    assert cut(np.random.default_rng(0).normal(0, 0.005, 10 * RATE).astype(np.float32)) == []


def test_a_rant_is_cut_every_four_seconds_with_nothing_lost():
    utterances = cut(*[np.concatenate([voice(150, 0.45, 0.1), voice(150, 0.03) / 10])] * 26)
    assert len(utterances) >= 3
    assert all(end_s - start_s <= 4 for start_s, end_s, _ in utterances)
    assert sum(end_s - start_s for start_s, end_s, _ in utterances) > 12


@given(st.lists(st.integers(0, 12 * RATE), max_size=40))
def test_utterances_do_not_depend_on_chunks(speech, cuts):
    samples = speech[: 12 * RATE]
    assert cut(*np.split(samples, sorted(cuts))) == cut(samples)
