"""How cues join tone in the running score."""

from hypothesis import assume, given
from hypothesis import strategies as st

from tests.monitor.test_alerts import played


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
