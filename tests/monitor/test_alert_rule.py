import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from streamemo import AlertRule, Monitor, StreamemoError
from streamemo.monitor.alert_rule import RuleScore
from tests.helpers import RATE, monitor_events, of_type
from tests.monitor.scripts import EMOTIONS, events_of


def raised(script, rule=None, length_s=2, every_s=4):
    events = events_of(script, RuleScore(rule or AlertRule(), EMOTIONS), length_s, every_s)
    return [event for event in events if event.type == "alert"]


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
    assert raised("A" * 200, rule, length_s, length_s + pause_s)


def test_the_text_counts_the_utterances_that_the_log_does():
    (alert,) = raised(".AaAA", length_s=3)
    assert (
        alert.text == "heard anger in 3 utterances and signs of anger in 1 more, from 0:04 to 0:19"
    )


@pytest.mark.parametrize("emotions", ["anger", "Angry", ("angry",), ["ANG", "anger"]])
def test_any_spelling_of_an_emotion_alerts(default, speech, emotions):
    assert AlertRule(emotions) == AlertRule()
    assert len(of_type(monitor_events(default, speech, alert=AlertRule(emotions)), "alert")) == 1


def test_a_rule_that_could_never_fire_is_refused(classic):
    with pytest.raises(StreamemoError, match="no rage"):
        Monitor(classic, RATE, AlertRule("rage"))
    with pytest.raises(StreamemoError, match="an emotion"):
        AlertRule(())


def test_its_score_is_the_share_of_the_threshold_and_its_episode_ends():
    events = events_of("AAA" + "." * 9, RuleScore(AlertRule(threshold_s=3), EMOTIONS))
    assert [e.score for e in events[:3]] == pytest.approx([0.4, 0.8, 1.2], abs=0.002)
    assert [(e.type, e.at) for e in events if e.type != "utterance"] == [
        ("alert", 10),
        ("alert_end", 42),
    ]
