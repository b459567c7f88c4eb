import threading

import pytest

from streamemo.audio.formats import Format
from streamemo.runner import worker_queue as lane
from streamemo.runner.shedding import Shedder
from streamemo.runner.stream_analyser import Analysis
from streamemo.runner.worker import Batch, Worker
from streamemo.sources.frames import Audio, Close, Open
from tests.helpers import raw

MULAW = Format("mulaw", 8000)


def opened(stream, audio_format=MULAW):
    return Open(stream, f"s{stream}", "test", audio_format, patience_s=0.3, live=True)


def test_it_sheds_the_newest_calls_until_the_rest_are_on_time_then_recovers():
    shedder, calls = Shedder(), range(1, 101)
    for tick in range(100):
        shedder.update(tick / 10, 0.6 if len(calls) - len(shedder.shed) > 50 else 0.2, calls)
    assert shedder.shed == set(range(min(shedder.shed), 101))
    assert 35 < min(shedder.shed) <= 51
    for tick in range(100, 200):
        shedder.update(tick / 10, 0.01, calls)
    assert shedder.shed == set()


def test_a_burst_sheds_nothing():
    shedder = Shedder()
    for now_s, lag_s in [(0, 0), (0.1, 0), (0.9, 0.8), (1.0, 0.1), (4, 3), (4.1, 0.1)]:
        assert shedder.update(now_s, lag_s, range(1, 9)) == ([], [])


def test_a_shed_call_is_told_and_keeps_its_timeline(classic):
    worker, events = Worker(Analysis(classic, "classic")), []
    worker.process(Batch([opened(1), opened(2)], 0))
    for second in range(1, 6):
        events += worker.process(Batch([Audio(n, bytes(8000)) for n in (1, 2)], second, 1.0)).events
    events += worker.process(Batch([Close(2, "bye")], 5.1)).events
    assert [(n, event.kind) for n, event in events[:-1]] == [(0, "overload"), (2, "audio_dropped")]
    assert (events[1][1].at, events[-1][1].duration, events[-1][1].unanalysed_time) == (1, 5, 4)


def test_a_stream_that_fails_ends_alone(classic, speech):
    frames = [
        opened(1, Format("s16le", 8000)),
        opened(2),
        Audio(1, b"odd"),
        Audio(2, raw(speech, "ULAW")),
    ]
    events = Worker(Analysis(classic, "classic")).process(Batch(frames, 0)).events
    assert [event.type for n, event in events if n == 1] == ["stream_start", "notice", "stream_end"]
    assert "in decode_pcm" in next(e.traceback for _, e in events if e.type == "notice")
    assert "utterance" in [event.type for n, event in events if n == 2]


def test_a_sender_that_bursts_is_not_taken_to_have_paused(classic, speech):
    worker = Worker(Analysis(classic, "classic"))
    worker.process(Batch([opened(1), Audio(1, raw(speech[11000:17000], "ULAW"))], 10))
    assert worker.process(Batch([], 10.9)).events == []
    assert [event.type for _, event in worker.process(Batch([], 11.1)).events] == ["utterance"]


def test_a_full_queue_turns_live_audio_into_a_gap_and_makes_recordings_wait(classic, monkeypatch):
    monkeypatch.setattr(lane, "LIVE_BYTES", 2 * lane.RECORDED_BYTES)
    events = []
    stalled = lane.Lane(
        lambda: Worker(Analysis(classic, "classic")),
        lambda r: events.extend(e for _, e in r.events),
    )
    stalled.put([opened(1)], live=True)
    for _ in range(1000):
        stalled.put([Audio(1, b"\xff" * 8000)], live=True)
    stalled.put([Close(1, "bye")], live=True)
    recording = threading.Thread(target=stalled.wait_for_room)
    recording.start()
    recording.join(0.1)
    assert recording.is_alive()
    stalled.finish()
    stalled.run()
    assert [events[1].kind, events[2].kind] == ["audio_dropped", "resumed"]
    assert float(events[1].message.split()[0]) == pytest.approx(740, abs=5)
    assert (events[3].duration, events[3].unanalysed_time) == (1000, pytest.approx(740, abs=5))
