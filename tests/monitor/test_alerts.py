import pytest

from streamemo import AlertRule, StreamemoError
from streamemo.monitor.alerts import AlertWatch

SOUNDS = {"A": {"anger": 0.95}, "a": {"anger": 0.3}, "S": {"sadness": 0.95}, ".": {"neutral": 1.0}}


def alerts(script, rule=None, length_s=2):
    """Each letter is an utterance, and one begins every four seconds."""
    watch = AlertWatch(rule or AlertRule())
    found = (
        watch.observe(4 * n, 4 * n + length_s, SOUNDS[sound]) for n, sound in enumerate(script)
    )
    return [(alert.at // 4, alert.emotion) for alert in found if alert]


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
