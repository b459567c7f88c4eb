import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from streamemo import AlertRule, Monitor, StreamemoError, Utterance
from streamemo.monitor.alerts import AlertTracker
from tests.helpers import RATE, monitor_events, of_type

EMOTIONS = ("anger", "neutral", "sadness")
SOUNDS = {"A": (0.95, 0.05, 0), "a": (0.3, 0.7, 0), "S": (0, 0.05, 0.95), ".": (0, 1, 0)}


def raised(script, rule=None, length_s=2, every_s=4):
    """Each letter is an utterance."""
    tracker = AlertTracker(rule or AlertRule(), EMOTIONS)
    for n, sound in enumerate(script):
        chances, start_s = dict(zip(EMOTIONS, SOUNDS[sound], strict=True)), n * every_s
        fields = {"emotion": max(chances, key=chances.get), "confidence": max(chances.values())}
        utterance = Utterance(
            start=start_s, end=start_s + length_s, probabilities=chances, **fields
        )
        if alert := tracker.process(utterance)[1]:
            yield alert


def alerts(*arguments, **options):
    return [(alert.at // 4, alert.emotion) for alert in raised(*arguments, **options)]


def test_one_episode_raises_one_alert():
    assert alerts("..AAAAAA..AA...AAAA") == [(4, "anger")]


def test_a_new_episode_after_calm_raises_another():
    assert alerts("AAA" + "." * 9 + "AAA") == [(2, "anger"), (14, "anger")]


def test_a_calm_second_voice_does_not_dilute_anger():
    assert alerts("A..A..A") == [(6, "anger")]


def test_scattered_doubtful_or_two_long_utterances_raise_nothing():
    assert alerts("A......." * 9) == alerts("a" * 50) == alerts("AA", length_s=4) == []


@pytest.mark.parametrize(("threshold_s", "n_utterances"), [(1, 1), (5, 5), (15, 5), (28, 7)])
def test_unbroken_anger_reaches_any_threshold(threshold_s, n_utterances):
    rule = AlertRule(threshold_s=threshold_s)
    assert alerts("A" * 9, rule, length_s=4) == [(n_utterances, "anger")]


def test_the_emotions_can_be_changed():
    assert alerts("SAS", AlertRule(("anger", "sadness"))) == [(2, "sadness")]


def test_a_threshold_that_its_window_cannot_hold_is_refused():
    with pytest.raises(StreamemoError, match="window"):
        AlertRule(threshold_s=40, window_s=30)


@given(st.floats(1, 120), st.floats(0.05, 1), st.floats(1.5, 4), st.floats(0, 1.4))
@example(10, 0.5, 3.5, 0.6)
@example(10, 1, 2, 1)
def test_anger_with_breaths_in_it_reaches_any_rule(window_s, share, length_s, pause_s):
    rule = AlertRule(threshold_s=0.999 * share * window_s, window_s=window_s)
    assert list(raised("A" * 200, rule, length_s, length_s + pause_s))


def test_the_text_gives_the_seconds_that_the_log_does():
    (alert,) = raised(".AaAA", length_s=3)
    assert alert.text == "9 s of anger and 3 s of possible anger in the last 30 s, at 0:19"


@pytest.mark.parametrize("emotions", ["anger", "Angry", ("angry",), ["ANG", "anger"]])
def test_any_spelling_of_an_emotion_alerts(default, speech, emotions):
    assert AlertRule(emotions) == AlertRule()
    assert len(of_type(monitor_events(default, speech, alert=AlertRule(emotions)), "alert")) == 1


def test_a_rule_that_could_never_fire_is_refused(classic):
    with pytest.raises(StreamemoError, match="no rage"):
        Monitor(classic, RATE, AlertRule("rage"))
    with pytest.raises(StreamemoError, match="an emotion"):
        AlertRule(())
