"""How cues join tone in the running score."""

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from streamemo import AlertRule, Cue
from streamemo.model.parameters import Parameters
from streamemo.monitor.alert_rule import RuleScore
from streamemo.monitor.alerts import AlertTracker
from streamemo.monitor.anger_score import AngerScore
from tests.monitor.scripts import EMOTIONS, tone_of
from tests.monitor.test_alerts import THRESHOLD, played


def alerts(script, *cues):
    """Each one's place in the script, and its evidence. A cue comes at once unless it says when."""
    events = played(script, cues=[(*cue, cue[1])[:3] for cue in cues])
    return [(event.at // 4, *event.evidence) for event in events if event.type == "alert"]


def test_a_cue_and_a_tense_voice_alert_sooner_than_either():
    assert alerts("..AAAA") == [(4, "tone")]
    assert alerts("......", ("manager", 1)) == []
    assert alerts("..AAAA", ("manager", 1)) == [(3, "tone", "words")]


def test_two_cues_alert_unless_they_are_far_apart_or_only_repeat_a_wish_to_cancel():
    assert alerts("." * 60, ("cancel", 1), ("manager", 30)) == [(30, "words")]
    assert alerts("." * 60, ("manager", 1), ("manager", 9)) == [(9, "words")]
    assert alerts("." * 60, ("cancel", 1), ("manager", 50)) == []
    assert alerts("." * 60, *[("cancel", n) for n in range(9)]) == []
    assert alerts("...", ("alone", 1)) == [(1, "words")]


def test_an_alert_says_what_raised_it():
    events = played("..AA", cues=[("legal", 1, 1)])
    assert (
        events[-1].text
        == "heard anger in 2 utterances, from 0:08 to 0:14, and a legal threat at 0:06"
    )
    assert (events[-1].start, events[-1].cues) == (4, ("legal",))


def test_a_cold_callers_alert_lapses_and_is_never_said_to_have_calmed():
    cues = [("legal", 0, 0), ("abuse", 1, 1), ("abuse", 5, 5), ("abuse", 30, 30), ("legal", 31, 31)]
    told = [e for e in played("." * 35, cues=cues) if e.type in ("alert", "alert_end")]
    assert [getattr(e, "reason", "alert") for e in told] == ["alert", "lapsed", "alert"]


def test_cues_that_come_after_their_episode_has_ended_raise_no_second_alert():
    assert alerts("AAAAA.......", ("abuse", 3, 11), ("legal", 4, 11)) == [(2, "tone")]


@given(st.lists(st.sampled_from(["A.", "a.", ".."]), min_size=6, max_size=6), st.data())
def test_an_alert_is_at_the_same_time_however_late_its_cue_comes(pairs, data):
    script, place = "".join(pairs), data.draw(st.integers(0, 11))
    earlier = [("legal", 0)] * data.draw(st.booleans())
    assume(not alerts(script, *earlier))
    late = alerts(script, *earlier, ("abuse", place, data.draw(st.integers(place, 11))))
    assert late[:1] == alerts(script, *earlier, ("abuse", place))[:1]


def test_a_cue_counts_when_it_comes_in_the_utterance_that_ended_an_episode():
    tracker = AlertTracker(AngerScore(Parameters(), THRESHOLD))
    tracker.add_cue(Cue(kind="legal", start=0, at=2), 1)
    assert tracker.process(tone_of(".", 300, 304))[-1].reason == "lapsed"
    assert tracker.add_cue(Cue(kind="legal", start=300, at=302), 1)[-1].at == 304


@pytest.mark.parametrize("n_late", [1, 2])
def test_cues_on_both_sides_of_a_reconnection_alert_once(n_late):
    old, new = (AlertTracker(AngerScore(Parameters(), THRESHOLD)) for _ in range(2))
    events = old.process(tone_of(".", 0, 2))
    new.resume(old, elapsed_s=5)
    events += new.process(tone_of(".", 0, 2))
    for tracker, kind in zip([new, old, old][n_late - 1 :], ["legal", "abuse"], strict=False):
        events += tracker.add_cue(Cue(kind=kind, start=0, at=2), 0.5)
    events += new.process(tone_of(".", 4, 6))
    assert [event.at for event in events if event.type == "alert"] == [2]
    assert events[-1].alerting


def test_a_cue_outlasts_a_change_of_rule_and_any_lateness():
    tracker = AlertTracker(AngerScore(Parameters(), THRESHOLD))
    tracker.process(tone_of(".", 0, 2))
    tracker.change(RuleScore(AlertRule("sadness"), EMOTIONS), 3)
    assert tracker.add_cue(Cue(kind="legal", start=0, at=2), 1)[-1].type == "alert"
    assert alerts("." * 100, ("alone", 1, 99)) == [(1, "words")]
