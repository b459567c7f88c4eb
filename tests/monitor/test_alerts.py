"""A model's own alert. `benchmarks/unseen.py` has its accuracy."""

from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from streamemo import AlertRule, parse_event
from streamemo.model.parameters import Parameters
from streamemo.monitor.anger_score import AngerScore
from streamemo.text import clock
from tests.helpers import RATE, monitor_events, of_type, parse, run
from tests.monitor.scripts import events_of

THRESHOLD = 8.0


def played(script, **options):
    return events_of(script, AngerScore(Parameters(), THRESHOLD), **options)


def episodes(script, **options):
    """The place in the script of each alert, and of each end with its reason."""
    events = [event for event in played(script, **options) if event.type != "utterance"]
    return [(event.at // 4, getattr(event, "reason", "alert")) for event in events]


def test_an_episode_has_one_alert_and_ends_when_the_caller_calms_down():
    assert episodes("..AAAAAA..AA...AAAA") == [(4, "alert")]
    assert episodes("AAAAA......AAA") == [(2, "alert"), (9, "calmed"), (13, "alert")]


def test_mild_utterances_end_an_episode_of_strong_anger_but_not_one_that_they_began():
    assert episodes("AAAAA" + "a.aa.aaa", usual_odds=-2) == [(2, "alert"), (10, "calmed")]
    assert [reason for _, reason in episodes("a" * 30, usual_odds=-4)] == ["alert"]


def test_two_remarks_or_scattered_ones_raise_nothing():
    assert episodes("..AA..", length_s=4) == episodes("A......." * 9) == []


def test_silence_is_not_taken_for_calm():
    assert episodes("AAA" + " " * 50 + "a") == [(2, "alert"), (53, "lapsed")]
    assert episodes("AAA" + " " * 50) == [(2, "alert")]
    assert episodes("AAA" + " " * 50 + "AAA") == [(2, "alert"), (53, "lapsed"), (55, "alert")]


def test_another_voice_neither_hides_anger_nor_soon_ends_it():
    assert episodes("AooAooAooA") == [(9, "alert")]
    assert episodes("AAAAAooooooA") == [(2, "alert")]


def test_short_bursts_count_as_much_as_sentences():
    assert episodes("..AAA", length_s=0.6) == episodes("..AAA") == [(4, "alert")]


def test_cheer_does_not_alert_however_lively_and_does_not_hide_anger_after_it():
    assert episodes("H" * 40) == episodes("HHHHHAHHHHH") == []
    assert episodes("HHHHHAAAAA")[0][1] == "alert"


def test_mild_anger_alerts_only_in_a_caller_who_began_very_calmly():
    assert episodes("a" * 5, usual_odds=-6) == [(2, "alert")]
    assert episodes("a" * 50, usual_odds=0) == episodes("a" * 50, progress=0) == []


def test_the_text_counts_the_utterances_that_the_log_has():
    (alert,) = [event for event in played("..AaAA") if event.type == "alert"]
    assert (
        alert.text == "heard anger in 3 utterances and signs of anger in 1 more, from 0:08 to 0:22"
    )
    assert (alert.start, alert.at, alert.emotion) == (8, 22, "anger")


@given(st.text("AaH.oS ", max_size=60), st.floats(0.2, 4), st.floats(-8, 2), st.floats(0, 1))
def test_the_log_is_consistent(script, length_s, usual_odds, progress):
    events = played(script, length_s=length_s, usual_odds=usual_odds, progress=progress)
    kinds = [event.type for event in events if event.type != "utterance"]
    assert kinds == (["alert", "alert_end"] * 60)[: len(kinds)]
    is_open = False
    for event, following in zip(events, [*events[1:], None], strict=False):
        assert parse_event(event.to_json()) == event
        if event.type == "alert":
            assert event.text.endswith(f"to {clock(event.at)}")
        if event.type == "utterance":
            alerts = following is not None and following.type == "alert"
            assert alerts == (event.score >= 1 and not is_open)
            assert (
                event.alerting == (event.score > 0.25 and (is_open or alerts))
                or event.score == 0.25
            )
        else:
            is_open = event.type == "alert"


def test_the_end_of_an_alert_has_its_id(speech, tmp_path):
    calm = np.tile(speech[: 12 * RATE], 4)
    soundfile.write(tmp_path / "twice.wav", np.concatenate([speech, calm] * 2), RATE)
    events = parse(run("listen", tmp_path / "twice.wav").stdout)
    alerts, ends = of_type(events, "alert"), of_type(events, "alert_end")
    assert [(end["id"], end["reason"]) for end in ends] == [(a["id"], "calmed") for a in alerts]
    assert len({alert["id"] for alert in alerts}) == 2
    starts = [utterance["start"] for utterance in of_type(events, "utterance")]
    assert alerts[0]["start"] in starts
    assert f"from {clock(alerts[0]['start'])} to {clock(alerts[0]['at'])}" in alerts[0]["text"]


@pytest.mark.parametrize("offset_ms", [0, 10, 20, 40])
def test_an_offset_does_not_change_the_verdict(default, speech, offset_ms):
    events = monitor_events(default, speech[offset_ms * RATE // 1000 :])
    assert [alert["rule"] for alert in of_type(events, "alert")] == ["anger_score>=1"]


def test_a_model_with_no_threshold_alerts_by_the_default_rule(default, speech):
    events = monitor_events(replace(default, alert_threshold=None), speech)
    assert events == monitor_events(default, speech, alert=AlertRule())
    assert [alert["rule"] for alert in of_type(events, "alert")] == ["anger>=3.5s/30s"]


@pytest.mark.parametrize(
    ("flags", "rule"),
    [
        ("--alert-threshold 2", "anger>=2s/30s"),
        ("--alert-window 40", "anger>=3.5s/40s"),
        ("--alert-emotions anger", "anger>=3.5s/30s"),
    ],
)
def test_any_of_the_flags_sets_a_rule_in_its_place(call, flags, rule):
    events = parse(run("listen", call, *flags.split()).stdout)
    assert [alert["rule"] for alert in of_type(events, "alert")] == [rule]
