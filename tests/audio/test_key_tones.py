import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamemo.audio.key_tones import HIGH_HZ, LOW_HZ, mute_key_tones
from tests.helpers import RATE, key_tone


@given(
    st.sampled_from(LOW_HZ),
    st.sampled_from(HIGH_HZ),
    st.floats(0.985, 1.015),
    st.floats(0.04, 0.5),
    st.floats(0.01, 0.3),
    st.floats(0, 1),
    st.sampled_from([8000, 11025, 16000]),
)
def test_any_key_is_muted_whole(low, high, error, duration_s, level, at_s, rate):
    tone = key_tone(low * error, high * error, duration_s, level, rate)
    samples = np.random.default_rng(0).normal(0, 0.001, rate + len(tone)).astype(np.float32)
    place = slice(int(at_s * rate), int(at_s * rate) + len(tone))
    samples[place] += tone
    assert not mute_key_tones(samples, rate)[place].any()


def test_a_loud_key_is_muted_during_speech_and_the_speech_is_left(speech):
    assert (mute_key_tones(speech, RATE) != speech).mean() < 0.01
    samples, tone = speech.copy(), key_tone(770, 1336, 0.12, 0.25)
    for at in range(RATE, len(speech) - RATE, RATE):
        samples[at : at + len(tone)] += tone
    muted = mute_key_tones(samples, RATE)
    assert [at for at in range(RATE, len(speech) - RATE, RATE) if muted[at : at + 960].any()] == []


@pytest.mark.parametrize("n_samples", [0, 1, 255])
def test_a_clip_may_be_shorter_than_a_frame(n_samples):
    assert len(mute_key_tones(np.ones(n_samples, np.float32), RATE)) == n_samples
