"""A caller's baseline and alert go on across holds and reconnections, and no further."""

import time

import numpy as np
import pytest
import soundfile
import soxr
from websockets.sync.client import connect

from tests.helpers import (
    RATE,
    audiosocket,
    bye,
    dial,
    heard,
    of_type,
    posix_only,
    raw,
    report_rows,
    rtp_stream,
    send_audio,
    write_log,
)

pytestmark = posix_only
CUT = 149_600  # in the pause between the second and third of four angry utterances


def assert_is_one_call(server, speech, tmp_path):
    """Neither half holds enough anger for an alert."""
    events = server.stop()
    first, second = of_type(events, "stream_start")
    after = [u for u in of_type(events, "utterance") if u["stream"] == second["stream"]]
    assert (second["continues"], second["offset"] >= CUT / RATE) == (first["stream"], True)
    assert after[0]["baseline_progress"] > 0
    assert len(of_type(events, "alert")) == 1
    (row,) = report_rows(write_log(tmp_path / "log", events))
    assert float(row["duration"]) >= len(speech) // RATE


@pytest.mark.parametrize("how", ["a hold", "a reconnection", "a connection that never closed"])
def test_over_audiosocket(listener, default, speech, tmp_path, how):
    idle_s = 1 if how == "a hold" else 30
    monitor = listener(
        "audiosocket://:0?role=caller", "--model", "default", "--idle-timeout", idle_s
    )
    with dial(monitor.port, 1) as first:
        send_audio(first, speech[:CUT])
        if how == "a reconnection":
            first.close()
        if how == "a connection that never closed":
            monitor.wait_for("utterance", 5)
            time.sleep(1)
        else:
            monitor.wait_for("stream_end")
        with first if how == "a hold" else dial(monitor.port, 1) as second:
            send_audio(second, speech[CUT:])
        monitor.wait_for("stream_end", duration=(len(speech) - CUT) / RATE)
    assert_is_one_call(monitor, speech, tmp_path)


def test_over_rtp_with_no_call_id(listener, default, speech, tmp_path):
    monitor = listener("rtp://:0", "--model", "default", "--idle-timeout", 1)
    packets = rtp_stream(raw(speech, "ULAW"))
    monitor.send(packets[: CUT // 160])
    monitor.wait_for("stream_end", reason="idle")
    monitor.send([*packets[CUT // 160 :], bye(1)])
    monitor.wait_for("stream_end", reason="bye")
    assert_is_one_call(monitor, speech, tmp_path)


@pytest.mark.parametrize("after_a_hold", [False, True])
def test_a_call_that_reuses_the_id_of_one_that_hung_up_starts_afresh(
    listener, speech, after_a_hold
):
    monitor = listener("audiosocket://:0", "--idle-timeout", 1)
    for n_calls in (1, 2):
        with dial(monitor.port, 1) as connection:
            send_audio(connection, speech[:CUT])
            if after_a_hold:
                monitor.wait_for("stream_end", n_calls)
            connection.sendall(audiosocket(0))
            assert connection.recv(1) == b""
        monitor.wait_for("stream_end", n_calls)
    utterances = heard(monitor.events)
    assert utterances == utterances[: len(utterances) // 2] * 2
    assert not any("continues" in event for event in monitor.events)


def test_calls_that_have_only_the_name_of_asterisks_settings_are_separate(
    listener, default, speech
):
    monitor = listener("ws://:0", "--model", "default", "--workers", 0)
    for n_calls in (1, 2):
        with connect(f"ws://127.0.0.1:{monitor.port}", proxy=None) as client:
            client.send("MEDIA_START connection_id:monitor format:ulaw")
            client.send(raw(speech, "ULAW"))
        monitor.wait_for("stream_end", n_calls)
    assert len(of_type(monitor.events, "alert")) == 2
    assert not any("continues" in event for event in monitor.events)


def test_one_callers_alert_does_not_hide_that_of_another_voice_under_the_same_id(
    listener, default, speech, data
):
    clips = [soundfile.read(path)[0] for path in sorted(data("emodb/audio").glob("03*W?.flac"))]
    other = soxr.resample(np.concatenate([np.pad(clip, 8000) for clip in clips[:6]]), 16000, RATE)
    monitor = listener("audiosocket://:0", "--model", "default", "--workers", 0)
    for n_calls, samples in enumerate((speech[: 25 * RATE], other), 1):
        with dial(monitor.port, 1) as connection:
            send_audio(connection, samples)
        monitor.wait_for("stream_end", n_calls, alerts=1)


def test_a_role_named_before_a_hold_still_leaves_out_a_leg_with_none(listener, speech):
    monitor = listener("audiosocket://:0?role=caller", "audiosocket://:0", "--idle-timeout", 0.5)
    with dial(monitor.port, 1) as caller:
        send_audio(caller, speech[:800])
        monitor.wait_for("stream_end", reason="idle")
        with dial(monitor.ports[1], 1) as other:
            send_audio(other, speech[:800])
        assert monitor.wait_for("stream_start", 2)[1]["analysed"] is False
