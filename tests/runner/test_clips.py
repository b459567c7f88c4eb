import io
import os
import shutil
import stat
import time
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st

from streamemo.audio.formats import Format
from streamemo.clips.bucket import ClipBucket
from streamemo.clips.folder import ClipFolder
from streamemo.clips.names import new_name
from streamemo.runner.clip_recorder import ClipRecorder
from streamemo.sinks import clips as clip_sink
from tests.helpers import (
    RATE,
    dial,
    ffmpeg,
    key_tone,
    kinds,
    linux_only,
    listen,
    of_type,
    raw,
    rtp_stream,
    send_audio,
    wait_until,
)

DAY_S = 86_400


def write(path, *channels):
    soundfile.write(path, np.round(np.stack(channels, 1) * 32768).astype(np.int16), RATE)
    return path


def test_a_clip_is_the_caller_from_before_the_alert_to_after_it(speech, tmp_path):
    caller = np.concatenate([speech[: 10 * RATE], speech, speech[: 10 * RATE]])
    caller[21 * RATE : 21 * RATE + 800] = key_tone(852, 1477, 0.1)
    call = write(tmp_path / "call.wav", caller, np.zeros_like(caller))
    events = listen(call, "--roles", "caller,agent", "--clips", tmp_path / "clips")
    (alert,), (path,) = of_type(events, "alert"), (tmp_path / "clips").iterdir()
    assert (alert["clip"], alert["clip_start"]) == (path.name, pytest.approx(alert["at"] - 20))
    assert [stat.S_IMODE(p.stat().st_mode) for p in (path.parent, path)] == [0o700, 0o600]
    clip, first = soundfile.read(path, dtype="float32")[0], round(alert["clip_start"] * RATE)
    assert len(clip) == 30 * RATE
    assert not clip[21 * RATE - first :][:800].any()
    differs = np.abs(clip - caller[first : first + len(clip)]) > 1e-4
    assert differs.mean() < 0.02
    assert not clip[differs].any()


def test_nothing_is_kept_unless_it_is_asked_for(call, tmp_path):
    events = listen(call, "--review-sample", 100, cwd=tmp_path)
    assert (list(tmp_path.iterdir()), "clip" in of_type(events, "alert")[0]) == ([], False)


@pytest.mark.parametrize(
    "flags",
    ["--roles caller,agent --analyse-agents", "--roles caller --analyse-agents", ""],
    ids=["an agent", "left out by the roles", "no roles"],
)
def test_a_channel_that_may_be_an_agents_is_never_kept(speech, tmp_path, flags):
    call = write(tmp_path / "call.wav", np.zeros_like(speech), speech)
    events = listen(call, *flags.split(), "--clips", tmp_path / "clips", "--review-sample", 0)
    assert ["clip" in alert for alert in of_type(events, "alert")] == [False]
    assert list((tmp_path / "clips").iterdir()) == []


def test_a_side_that_may_be_the_agents_is_not_kept_after_a_hold(listener, speech, tmp_path):
    feeds = ["rtp://:0?call=c"] * 2
    monitor = listener(*feeds, "--clips", tmp_path, "--idle-timeout", 0.5, "--workers", 0)
    packets = rtp_stream(raw(speech, "ULAW"))
    for port in monitor.ports:
        monitor.send(packets[:20], port)
    monitor.wait_for("stream_end", 2)
    monitor.send(packets[20:], monitor.ports[1])
    assert ["clip" in alert for alert in monitor.wait_for("alert")] == [False]


def test_a_clip_that_is_erased_as_it_grows_stays_erased(tmp_path):
    sink, name = clip_sink.ClipSink(ClipFolder(tmp_path), DAY_S, 999, print), new_name(DAY_S)
    sink.keep([(name, b"first part")])
    wait_until((tmp_path / name).exists)
    (tmp_path / name).unlink()
    sink.keep([(name, b"all of it")])
    sink.close()
    assert os.listdir(tmp_path) == []


def test_a_clip_that_goes_from_its_folder_goes_from_nats(broker, tmp_path, monkeypatch):
    broker.start()
    monkeypatch.setattr(clip_sink, "SWEEP_S", 0.05)
    folder, bucket, name = ClipFolder(tmp_path / "clips"), ClipBucket(broker.url), new_name(DAY_S)
    sink = clip_sink.ClipSink(folder, DAY_S, 999, print, bucket)
    sink.keep([(name, b"sound")])
    wait_until(lambda: bucket.read(name) == b"sound")
    folder.delete([name])
    wait_until(lambda: bucket.stored() == [])
    sink.close()


def test_a_live_clip_is_there_at_once_and_then_grows(listener, speech, call, tmp_path):
    at_s = of_type(listen(call), "alert")[0]["at"]
    monitor = listener("audiosocket://:0", "--clips", tmp_path, "--workers", 1)
    with dial(monitor.port, 1) as connection:
        send_audio(connection, speech[: round(at_s + 1) * RATE])
        (alert,) = monitor.wait_for("alert")
        path = tmp_path / alert["clip"]
        assert wait_until(lambda: path.exists() and soundfile.info(path).duration) < 22
        send_audio(connection, np.zeros(12 * RATE))
        whole_s = alert["at"] + 10 - alert["clip_start"]
        wait_until(lambda: soundfile.info(path).duration == pytest.approx(whole_s))


def test_a_compressed_feed_gives_a_clip_of_its_sound(call, speech, tmp_path):
    ffmpeg("-i", call, "-ar", 16000, "-f", "g722", tmp_path / "call.g722")
    flags = "--clips", tmp_path / "clips", "--alert-emotions", "neutral,anger"
    alert = of_type(listen(tmp_path / "call.g722", *flags), "alert")[0]
    clip, rate = soundfile.read(tmp_path / "clips" / alert["clip"])
    assert rate == 16000
    assert clip.std() == pytest.approx(speech[: len(clip) // 2].std(), rel=0.1)


@pytest.mark.parametrize(
    ("threshold", "percent", "kind"),
    [(6, 0, "near_miss"), (6, 100, "sample"), (25, 100, "sample"), (25, 0, None), (2, 100, None)],
)
def test_a_call_with_no_alert_offers_its_worst_moment(call, tmp_path, threshold, percent, kind):
    flags = "--alert-threshold", threshold, "--review-sample", percent, "--clips", tmp_path
    events = listen(call, *flags)
    review = events[-1].get("review", {})
    assert review.get("kind") == kind
    if kind:
        worst = max(of_type(events, "utterance"), key=lambda u: u["score"])
        assert (review["at"], review["score"]) == (worst["end"], worst["score"])
        assert os.listdir(tmp_path) == [review["clip"]]


@settings(max_examples=25)
@given(st.lists(st.tuples(st.booleans(), st.integers(1, 60_000)), min_size=1, max_size=12))
def test_a_clip_keeps_its_timeline_whatever_the_chunks_and_gaps(steps):
    recorder, line = ClipRecorder(DAY_S), np.zeros(0)
    for number, (is_gap, n_samples) in enumerate([*steps, (False, 80)]):
        samples = np.zeros(n_samples + 8) if is_gap else np.full(n_samples, (number + 1) / 64)
        start_s, line = len(line) / RATE, np.concatenate([line, samples])
        recorder.advance(start_s)
        if not is_gap:
            recorder.add(start_s, len(line) / RATE, Format("s16le", RATE), [raw(samples)])
    excerpt = recorder.excerpt(len(line) / RATE)
    clip = soundfile.read(io.BytesIO(excerpt.to_files()[0][1]))[0]
    assert not line[-20 * RATE :][: -len(clip) - 8].any()
    assert (clip != line[-len(clip) :]).sum() <= 8 * len(steps) + 8  # its start is rounded to 1 ms


def test_old_clips_and_those_past_the_cap_go_but_other_files_stay(tmp_path):
    ages = {new_name(DAY_S): age_s for age_s in (8 * DAY_S, 300, 200, 100)}
    ages |= {new_name(-1): 0, "notes.wav": 100 * DAY_S}
    for name, age_s in ages.items():
        (tmp_path / name).write_bytes(bytes(100))
        os.utime(tmp_path / name, (0, time.time() - age_s))
    sink = clip_sink.ClipSink(ClipFolder(tmp_path), 7 * DAY_S, 300, print)
    assert set(os.listdir(tmp_path)) == {*list(ages)[1:4], "notes.wav"}
    sink.keep([(newest := new_name(DAY_S), bytes(150))])
    sink.close()
    assert set(os.listdir(tmp_path)) == {list(ages)[3], newest, "notes.wav"}


def test_clips_leave_room_for_the_log_and_resume(tmp_path, monkeypatch):
    disk, notices = SimpleNamespace(total=10**12, free=10**8), []
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    monkeypatch.setattr(clip_sink, "SWEEP_S", 0.05)
    sink = clip_sink.ClipSink(ClipFolder(tmp_path), DAY_S, 999, lambda k, _: notices.append(k))
    assert not sink.keep([(new_name(DAY_S), b"a")])
    disk.free = 10**9
    wait_until(lambda: notices == ["clips_stopped", "clips_resumed"])
    assert sink.keep([(name := new_name(DAY_S), b"b")])
    sink.close()
    assert os.listdir(tmp_path) == [name]


@linux_only
def test_a_write_that_fails_stops_clips_and_not_monitoring(listener, speech, tmp_path):
    import resource

    monitor = listener("audiosocket://:0", "--clips", tmp_path, "--workers", 0)
    resource.prlimit(monitor.process.pid, resource.RLIMIT_FSIZE, (1000, 1000))
    for number in (1, 2):
        with dial(monitor.port, number) as connection:
            send_audio(connection, speech)
        monitor.wait_for("stream_end", number)
        monitor.wait_for("notice", kind="clips_stopped")
    events = monitor.stop()
    assert ["clip" in alert for alert in of_type(events, "alert")] == [True, False]
    assert (kinds(events).count("clips_stopped"), os.listdir(tmp_path)) == (1, [])
