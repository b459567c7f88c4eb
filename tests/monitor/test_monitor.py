import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from models import sounds
from streamemo import Monitor, StreamemoError, parse_event
from streamemo.audio.codecs import decode_pcm
from tests.helpers import RATE, heard, monitor_events, of_type, pieces, raw


@pytest.fixture(scope="module", params=["classic", "default"])
def model(request):
    return request.getfixturevalue(request.param)


@settings(max_examples=8)
@given(cuts=st.lists(st.integers(0, 15 * 16000), max_size=60), rate=st.sampled_from([8000, 16000]))
def test_events_do_not_depend_on_chunks(model, speech, cuts, rate):
    samples = soxr.resample(speech[: 15 * RATE], RATE, rate)
    whole, cut = Monitor(model, rate), Monitor(model, rate)
    events = [event for chunk in np.split(samples, sorted(cuts)) for event in cut.feed(chunk)]
    assert events + cut.close() == whole.feed(samples) + whole.close()


@pytest.mark.parametrize("chunk", [160, 10**7])
def test_each_utterance_has_an_id_and_on_request_its_own_samples(classic, speech, chunk):
    clips = {}
    monitor = Monitor(classic, RATE, on_audio=lambda u, x: clips.setdefault(u.utterance_id, x))
    events = [e for piece in pieces(speech, chunk) for e in monitor.feed(piece)] + monitor.close()
    plain = Monitor(classic, RATE)
    assert events == plain.feed(speech) + plain.close()
    utterances = [parse_event(event.to_json()) for event in events if event.type == "utterance"]
    assert len(clips) == len(utterances) > 5
    for u in utterances:
        spoken = speech[round(u.start * RATE) : round(u.end * RATE)]
        np.testing.assert_array_equal(clips[u.utterance_id], spoken)


def test_the_summary_adds_up(model, speech):
    events = monitor_events(model, speech)
    utterances, end = of_type(events, "utterance"), events[-1]
    assert end["duration"] == len(speech) / RATE
    assert end["speech_time"] == pytest.approx(sum(u["end"] - u["start"] for u in utterances))
    assert end["speech_time"] == pytest.approx(sum(end["emotion_time"].values()))
    assert [sum(u["probabilities"].values()) for u in utterances] == pytest.approx(
        [1] * len(utterances)
    )


def test_integers_are_the_same_as_floats(classic, speech):
    assert monitor_events(classic, (speech * 32768).astype(np.int16)) == monitor_events(
        classic, speech
    )


def test_nan_is_silence_with_one_notice(classic, speech):
    damaged, silenced = speech.copy(), speech.copy()
    damaged[[15000, 15001, 200000]], silenced[[15000, 15001, 200000]] = [np.nan, np.inf, 1e30], 0
    events = monitor_events(classic, damaged)
    assert heard(events) == heard(monitor_events(classic, silenced))
    assert [notice["kind"] for notice in of_type(events, "notice")] == ["invalid_samples"]


def test_two_channels_are_refused_rather_than_mixed(classic):
    with pytest.raises(StreamemoError, match="one channel"):
        Monitor(classic, RATE).feed(np.zeros((160, 2)))


def test_a_gap_ends_the_utterance_and_moves_the_timeline(classic, speech):
    monitor = Monitor(classic, RATE)
    monitor.feed(speech[:20000])
    assert monitor.speaking
    assert monitor.gap(3600)[-1].end == pytest.approx(2.5, abs=0.1)
    assert monitor.feed(speech[:40000])[0].start == pytest.approx(3602.6, abs=0.2)


def test_lost_packets_are_counted_and_do_not_cut_utterances(default, speech):
    monitor, events = Monitor(default, RATE), []
    for number, packet in enumerate(pieces(speech, 160)):
        events += monitor.gap(0.02, True, 1) if number % 30 == 29 else monitor.feed(packet)
    clean = of_type(monitor_events(default, speech), "utterance")
    lossy = [event for event in events + monitor.pause() if event.type == "utterance"]
    assert [u.end for u in lossy] == pytest.approx([u["end"] for u in clean], abs=0.1)
    assert lossy[-1].loss == pytest.approx(1 / 30, abs=0.003)
    assert monitor.close()[-1].lost_packets == len(speech) // 160 // 30


@pytest.mark.parametrize("kind", sounds.KINDS)
def test_tones_typing_and_music_get_no_emotion(model, kind):
    sound = np.pad(kind(np.random.default_rng(1000)), 4000)  # a seed that training never used
    assert heard(monitor_events(model, 0.4 * sound / np.abs(sound).max())) == []


def test_a_quieter_line_gives_the_same_emotions(model, data):
    same = []
    for path in sorted(data("calls").glob("*.flac")):
        samples = soundfile.read(path, dtype="int16")[0]
        quiet = of_type(monitor_events(model, np.round(samples / 10).astype(np.int16)), "utterance")
        for loud in of_type(monitor_events(model, samples), "utterance"):
            middle = (loud["start"] + loud["end"]) / 2
            same.append(
                [u["emotion"] for u in quiet if u["start"] < middle < u["end"]] == [loud["emotion"]]
            )
    assert np.mean(same) >= 0.9


def test_ordinary_calls_are_quiet(default, data):
    events = [
        e
        for path in data("calls").glob("*.flac")
        for e in monitor_events(default, soundfile.read(path)[0])
    ]
    emotions = np.array([u["emotion"] for u in of_type(events, "utterance")])
    assert of_type(events, "alert") == []
    assert np.mean(emotions == "anger") <= 0.02
    assert np.mean(emotions == "neutral") >= 0.7
    assert np.mean(emotions == "uncertain") <= 0.15


@pytest.mark.parametrize("chunk", [333, 10**7])
def test_loud_audio_with_no_speech_in_it_says_that_its_format_may_be_wrong(model, speech, chunk):
    monitor, garbage = Monitor(model, RATE), decode_pcm(raw(speech), "mulaw")
    events = [event for piece in pieces(garbage, chunk) for event in monitor.feed(piece)]
    assert [(event.kind, "format" in event.message) for event in events] == [("no_speech", True)]
