import gc
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from streamemo import Alert, Notice, StreamEnd, StreamStart, Utterance, parse_event
from streamemo.calls.call_table import MOST_ENDED, CallTable
from streamemo.calls.stream_record import MOST_UTTERANCES, StreamRecord

NOON = datetime(2026, 3, 4, 12, tzinfo=UTC)
START = StreamStart(
    source="ws://h:1", codec="mulaw", sample_rate=8000, model="m", priors={}, analysed=True
)
ANGER = Utterance(start=1, end=3, emotion="anger", confidence=1, probabilities={"anger": 1})
ALERT = Alert(rule="r", emotion="anger", at=3, text="t")
END = StreamEnd(duration=9, reason="idle", speech_time=2, emotion_time={}, alerts=0, lost_packets=0)


def folded(table, *events, **fields):
    for event in events:
        table.add(replace(event, **{"stream": "s", "time": NOON} | fields))
    return table


def test_a_bounded_table_stays_bounded_through_a_call_of_endless_holds():
    table = CallTable(bounded=True)
    for n in range(5 * MOST_ENDED):
        folded(table, replace(START, continues=f"s{n - 1}"), ANGER, END, stream=f"s{n}")
    assert (len(table.ended), len(table.calls())) == (MOST_ENDED, 1)
    gc.collect()
    assert sum(isinstance(item, StreamRecord) for item in gc.get_objects()) < 2 * MOST_ENDED


def test_a_bounded_table_forgets_old_utterances():
    (record,) = folded(CallTable(bounded=True), START, *[ANGER] * 500).live.values()
    assert len(list(record.spans(3))) == MOST_UTTERANCES


def test_a_bounded_table_counts_each_call_that_it_forgets_once():
    table = CallTable(bounded=True)
    for n in range(3 * MOST_ENDED):
        for event in (START, END):
            for role in ("caller", "mixed", "agent")[n % 2 :]:
                folded(table, event, stream=f"{role}{n}", role=role, call=f"c{n}")
    kept = [call for call in table.calls() if set(call.sides) != {"agent"}]
    assert table.n_forgotten_calls + len(kept) == 3 * MOST_ENDED


def test_a_stream_that_was_taken_for_lost_goes_on_when_it_is_heard_again():
    table = folded(CallTable(), START, ANGER)
    table.expire(NOON + timedelta(hours=1))
    assert (len(table.live), len(table.ended)) == (0, 1)
    (record,) = folded(table, ANGER).live.values()
    assert (record.time_of(["anger"]), record.is_live, len(table.ended)) == (4, True, 0)


@pytest.mark.parametrize(("first_is_wanted", "anger_s"), [(True, [4]), (False, [])])
def test_a_stream_that_goes_on_from_another_is_kept_or_left_with_it(first_is_wanted, anger_s):
    table = CallTable(lambda event: (event.stream == "first") == first_is_wanted)
    folded(table, START, ANGER, END, stream="first")
    folded(table, replace(START, continues="first"), ANGER, END, stream="second")
    assert [call.time_of(["anger"]) for call in table.calls()] == anger_s


def test_a_bare_monitors_events_are_a_call_and_a_notice_about_the_process_is_not():
    notice = Notice(kind="overload", message="m")
    assert folded(CallTable(), notice, stream=None).calls() == []
    (call,) = folded(CallTable(), ANGER, END, notice, stream=None).calls()
    assert (call.duration_s, call.time_of(["anger"])) == (9, 2)


def test_an_event_that_comes_after_its_streams_end_still_belongs_to_it():
    table = folded(CallTable(), START, END, ALERT)
    assert ([call.n_alerts for call in table.calls()], table.live) == ([1], {})


def test_a_kind_of_notice_from_a_later_release_is_kept_as_it_is():
    line = b'{"type":"notice","v":1,"kind":"something_new","message":"m"}'
    assert parse_event(line).to_json() == line
    assert folded(CallTable(), parse_event(line), stream=None).notices == {"something_new": 1}


NOTICES = [Notice(kind=kind, message="m", at=4.0) for kind in ("audio_dropped", "node_lost")]


@given(st.lists(st.tuples(st.sampled_from([START, ANGER, ALERT, END, *NOTICES]), st.text("ab"))))
def test_in_any_order_of_events_every_stream_and_alert_is_in_one_call(events):
    table = CallTable()
    for event, name in events:
        folded(table, event, stream=name[:1], call=name[1:2])
    calls = table.calls()
    assert sum(len(call.streams) for call in calls) == len(table.live) + len(table.ended)
    n_alerts = sum(event is ALERT for event, _ in events)
    assert sum(call.n_alerts for call in calls) == table.n_alerts == n_alerts
