"""Passages on their way to a transcriber, and what a stream does while it waits for them."""

import time
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamemo
from streamemo.runner import words_queue
from streamemo.runner.commands import Transcribed
from streamemo.runner.words_queue import WordsQueue
from streamemo.runner.worker import Worker
from streamemo.sources.frames import Audio, Close
from streamemo.transcript import Sentence
from streamemo.words.passages import Passage
from tests.helpers import RATE, pieces, raw
from tests.runner.test_overload import Node, opened


def passages_of(model, chunks):
    passages = []
    monitor = streamemo.Monitor(model, RATE, on_passage=lambda p: passages.append(p) or ())
    events = [event for chunk in chunks for event in monitor.feed(chunk)] + monitor.close()
    return passages, [(e.start, e.end) for e in events if e.type == "utterance"]


@settings(max_examples=8)
@given(size=st.integers(160, 60_000))
def test_every_utterance_is_in_one_passage_whatever_the_chunks(classic, speech, size):
    passages, utterances = passages_of(classic, pieces(speech, size))
    assert [span for passage in passages for span in passage.spans] == utterances
    assert passages == passages_of(classic, [speech])[0]


def test_calm_utterances_are_packed_and_an_angry_one_goes_sooner(default, speech):
    calm, *later = passages_of(default, [speech])[0]
    assert len(calm.spans) == 2
    assert calm.concern < 0.3 < later[1].concern
    assert all(passage.spans[-1][1] - passage.start_s <= 10 for passage in later)


def test_the_most_worrying_go_first_and_the_calmest_are_skipped(monkeypatch):
    monkeypatch.setattr(words_queue, "MOST_WAITING", 3)
    answers, notices = [], []
    queue = WordsQueue(lambda kind, _: notices.append(kind), is_live=True)
    concerns = enumerate([0.1, 0.9, 0.0, 0.5])
    queue.put([(n, Passage([(0, 2)], b"", RATE, c)) for n, c in concerns], answers.append)
    assert [(a.stream, a.problem) for a in answers] == [(2, words_queue.BEHIND)]
    assert notices == ["words_overload"]
    first, second = queue.take(most=4, n_workers=2)
    assert (first.stream, second.stream) == (1, 3)
    queue.answer(first, [])
    queue.close()
    queue.answer(second, [])
    assert sorted((a.stream, bool(a.problem)) for a in answers[1:]) == [
        (0, True),
        (1, False),
        (3, True),
    ]
    assert queue.skipped_s == 6


def test_a_live_passage_does_not_wait_for_ever(monkeypatch):
    monkeypatch.setattr(words_queue, "LONGEST_WAIT_S", -1)
    for is_live in (True, False):
        answers = []
        WordsQueue(print, is_live).put([(1, Passage([(0, 2)], b"", RATE, 0))], answers.append)
        assert bool(answers) == is_live


@pytest.fixture
def node(classic):
    node = Node(classic)
    node.settings = replace(node.settings, has_words=True)
    node.worker = Worker(node.settings)
    return node


def hang_up(node, speech, **fields):
    events = node.step([opened(1, **fields), Audio(1, raw(speech[: 3 * RATE], "ULAW"))], 0)
    return events + node.step([Close(1, "hangup")], 3)


def test_a_stream_ends_only_once_its_last_words_have_been_heard(node, speech):
    events = hang_up(node, speech)
    assert [event.type for event in events] == ["stream_start", "utterance"]
    span = events[1].start, events[1].end
    node.table.send_urgent(0, Transcribed(1, [span], [Sentence(*span, "", ("legal", "abuse"))]))
    events = node.step([], 5)
    assert [event.type for event in events] == ["cue", "cue", "alert", "stream_end"]
    assert (events[-1].alerts, events[-1].untranscribed_time) == (1, 0)


def test_a_stream_that_waits_for_its_words_still_ends_if_its_worker_dies(node, speech):
    hang_up(node, speech)
    end = node.step([], 5, crash=True)[-1]
    assert (end.type, end.reason, node.table.n_streams) == ("stream_end", "hangup", 0)
    assert end.untranscribed_time > 0


def test_a_mixed_channel_is_not_transcribed_and_says_so(node, speech):
    *_, notice, end = hang_up(node, speech, role="mixed")
    assert (notice.kind, end.untranscribed_time) == (
        "words_withheld",
        pytest.approx(end.speech_time),
    )
    assert "agent" in notice.message


def test_nothing_is_handed_out_while_tone_is_pressed(monkeypatch):
    monkeypatch.setattr(words_queue, "PAUSE_S", 0.2)
    queue, began_s = WordsQueue(print, is_live=True), time.monotonic()
    queue.put([(1, Passage([(0, 2)], b"", RATE, 0))], print)
    queue.pause()
    assert len(queue.take(most=4, n_workers=1)) == 1
    assert time.monotonic() - began_s >= 0.2
