"""The baseline's logic, mostly on the demo's synthetic voices. `benchmarks` has its accuracy."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile

from streamemo import Monitor
from streamemo.monitor.baseline_tracker import BaselineTracker
from streamemo.monitor.frontend import Frontend
from tests.helpers import DEMO, RATE, monitor_events, of_type


@pytest.fixture(scope="module")
def parts(default, speech):
    utterances = of_type(monitor_events(default, speech), "utterance")
    angry = [u for u in utterances if u["emotion"] == "anger"]
    first, last = round(angry[0]["start"] * RATE) - 2400, round(angry[-1]["end"] * RATE) + 2400
    return speech[:first], speech[first:last]


def test_it_forms_on_calm_speech_and_a_reset_forgets_it(default, parts):
    monitor = Monitor(default, RATE)
    utterances = monitor.feed(np.tile(parts[0], 2))
    assert (utterances[0].baseline_progress, utterances[0].baseline_ready) == (0, False)
    assert utterances[-1].baseline_ready
    monitor.reset_baseline()
    assert monitor.feed(parts[0])[0].baseline_progress == 0


def test_minutes_of_anger_are_not_absorbed_and_raise_one_alert(default, parts):
    events = monitor_events(default, np.concatenate([parts[0], *[parts[1]] * 20]))
    assert len(of_type(events, "alert")) == 1
    assert [u["emotion"] for u in of_type(events, "utterance")[-4:]] == ["anger"] * 4


def test_anger_from_the_first_word_does_not_become_the_baseline(default, data):
    clips = [soundfile.read(path)[0] for path in sorted(data("emodb/audio").glob("03*W?.flac"))]
    events = monitor_events(default, np.concatenate([np.pad(clip, 8000) for clip in clips]), 16000)
    assert len(of_type(events, "alert")) == 1
    assert not of_type(events, "utterance")[-1]["baseline_ready"]


@pytest.mark.parametrize(("n_opening", "excused"), [(1, False), (4, True)])
def test_only_a_finished_baseline_excuses_a_voice_that_sounds_angry(
    default, speech, n_opening, excused
):
    """The same calm utterance each time, which the plain tree hears as happy and then as angry."""
    features = next(Frontend(default.features, RATE).feed(speech)).features[None]
    real, baseline = default.classify(features), BaselineTracker(default)
    for emotion in ["happiness"] * n_opening + ["anger"] * 2:
        chances = np.where(np.array([default.emotions]) == emotion, 0.6, 0.08)
        plain = replace(real, probabilities=chances, anger=default.column("anger", chances))
        refined = baseline.apply(plain, 2.0)
    assert default.emotions[(refined * default.priors).argmax()] == (
        "neutral" if excused else "anger"
    )


def test_a_second_voice_gets_a_baseline_of_its_own(default, parts):
    monitor = Monitor(default, RATE)
    assert monitor.feed(np.tile(parts[0], 2))[-1].baseline_ready
    agent = monitor.feed(np.tile(soundfile.read(DEMO)[0][:, 1], 3))
    assert not agent[0].baseline_ready
    assert agent[-1].baseline_ready
    assert monitor.feed(parts[0])[-1].baseline_ready
