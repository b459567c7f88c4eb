import threading

import pytest

from streamemo.audio.formats import Format
from streamemo.runner import worker_queue
from streamemo.runner.commands import AnalysisSettings, Batch
from streamemo.runner.shedding import Shedder
from streamemo.runner.stream_table import StreamTable
from streamemo.runner.worker import Worker
from streamemo.sources.frames import Audio, Close, Open, Reformat
from streamemo.sources.source import Source, SourceKind
from streamemo.tagging.tagger import Tagger
from tests.helpers import raw

MULAW = Format("mulaw", 8000)


def opened(stream, audio_format=MULAW, **fields):
    return Open(stream, "s", "test", audio_format, patience_s=0.3, **fields)


class Node(Source):
    """A server's frames, through the real table and worker, on the test's own clock."""

    def __init__(self, model):
        super().__init__("test", SourceKind.SERVER)
        self.table, self.settings = (
            StreamTable(1, 100, False, Tagger()),
            AnalysisSettings(model, "model"),
        )
        self.worker = Worker(self.settings)

    def run(self, emit, stop):
        raise NotImplementedError

    def step(self, frames, now_s, lag_s=0.0, crash=False):
        self.table.send(self, frames)
        urgent = self.table.shed(0, now_s, lag_s) + self.table.take_urgent(0)
        batch = Batch(self.table.queues[0].take()[0].commands, now_s, urgent)
        restart = self.table.restart(0) if crash else []
        self.worker = Worker(self.settings) if crash else self.worker
        results = self.worker.process(Batch(restart + batch.commands, now_s, urgent))
        return self.table.record_results(0, batch, results)


@pytest.fixture
def node(classic):
    return Node(classic)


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


def test_a_shed_call_is_told_and_keeps_its_timeline(node):
    events = []
    node.step([opened(1), opened(2)], 0)
    for second in range(1, 6):
        events += node.step([Audio(n, bytes(8000)) for n in (1, 2)], second, lag_s=1.0)
    events += node.step([Close(2, "bye")], 5.1)
    assert [(e.stream, e.kind) for e in events[:-1]] == [
        (None, "overload"),
        ("s#2", "audio_dropped"),
    ]
    assert (events[1].at, events[-1].duration, events[-1].unanalysed_time) == (1, 5, 4)
    assert (node.table.n_streams, node.table.n_shed) == (1, 0)


def test_a_new_worker_knows_each_streams_format_and_which_to_leave_out(node, speech):
    pcm = raw(speech)
    node.step([opened(1, call="c"), Reformat(1, Format("s16le", 8000))], 0)
    node.step([opened(2, call="c", role="caller"), Reformat(2, Format("s16le", 8000))], 0)
    events = node.step([Audio(1, pcm), Audio(2, pcm), Close(2, "bye")], 0, crash=True)
    assert {event.stream for event in events if event.type == "utterance"} == {"s#2"}
    assert events[-1].duration == len(speech) / 8000


def test_a_stream_that_fails_ends_alone(node, speech):
    frames = [opened(1, Format("s16le", 8000)), opened(2), Audio(1, b"odd")]
    events = node.step([*frames, Audio(2, raw(speech, "ULAW"))], 0)
    assert [e.type for e in events if e.stream == "s#1"] == ["stream_start", "notice", "stream_end"]
    assert "in decode_pcm" in next(e.traceback for e in events if e.type == "notice")
    assert "utterance" in [event.type for event in events if event.stream == "s#2"]


def test_a_stream_that_has_failed_gets_no_later_notices(node):
    node.step([opened(1, Format("s16le", 8000), call="c"), Audio(1, b"odd")], 0)
    assert [e.type for e in node.step([opened(2, call="c", role="caller")], 0)] == ["stream_start"]


def test_a_sender_that_bursts_is_not_taken_to_have_paused(node, speech):
    node.step([opened(1), Audio(1, raw(speech[11000:17000], "ULAW"))], 10)
    node.table.reset_baseline("s#1")  # which is no sign that more audio is coming
    assert [event.kind for event in node.step([], 10.9)] == ["baseline_reset"]
    assert [event.type for event in node.step([], 11.1)] == ["utterance"]


def test_a_full_queue_turns_live_audio_into_a_gap_and_makes_recordings_wait(node, monkeypatch):
    monkeypatch.setattr(worker_queue, "LIVE_BYTES", 2 * worker_queue.RECORDED_BYTES)
    node.table.send(node, [opened(1)])
    for frame in [*[Audio(1, b"\xff" * 8000)] * 500, Reformat(1, MULAW)] * 2:
        node.table.send(node, [frame])
    recording = threading.Thread(target=node.table.queues[0].wait_for_room)
    recording.start()
    recording.join(0.1)
    assert recording.is_alive()
    events = node.step([Close(1, "bye")], 0)
    recording.join()
    assert [events[1].kind, events[2].kind] == ["audio_dropped", "resumed"]
    assert float(events[1].message.split()[0]) == pytest.approx(740, abs=5)
    assert (events[3].duration, events[3].unanalysed_time) == (1000, pytest.approx(740, abs=5))


def test_calls_are_spread_over_the_workers_even_if_all_the_agents_come_first(classic):
    table, source = StreamTable(4, 100, False, Tagger()), Node(classic)
    table.send(source, [opened(n) for n in range(1, 4)])
    for first, role in ((100, "agent"), (200, "caller")):
        table.send(source, [opened(first + n, call=f"c{n}", role=role) for n in range(40)])
    batches = [queue.take()[0].commands for queue in table.queues]
    streams = [{command.stream for command in batch if command.stream >= 100} for batch in batches]
    assert all(18 <= len(own) <= 22 for own in streams)
    assert all(
        {n % 100 for n in own if n < 200} == {n % 100 for n in own if n >= 200} for own in streams
    )
