import contextlib
import signal
import socket
import subprocess
import threading
import time

import psutil
import pytest

from streamemo.runner.commands import AnalysisSettings
from streamemo.runner.runner import Runner
from streamemo.sinks import metrics
from streamemo.sinks.metrics import MetricsSink
from streamemo.sinks.stderr import StderrSink
from streamemo.sources.opening import open_source
from streamemo.sources.options import FeedOptions
from streamemo.sources.source import Source, SourceKind
from streamemo.status import Status
from tests.helpers import (
    COMMAND,
    bye,
    dial,
    free_port,
    get,
    heard,
    kinds,
    linux_only,
    of_type,
    parse,
    posix_only,
    raw,
    refusal,
    rtp,
    rtp_stream,
    send_audio,
    wait_until,
)

pytestmark = posix_only


def workers(server):
    children = psutil.Process(server.process.pid).children()
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


@pytest.fixture
def packets(speech):
    return rtp_stream(raw(speech, "ULAW"))


def test_a_crashed_worker_is_replaced_and_its_stream_goes_on(listener, packets):
    server = listener("rtp://:0", "--workers", 1)
    server.send(packets[:350])
    server.wait_for("utterance", end=6.99)  # closed by the timer, so the worker is idle
    workers(server)[0].kill()
    server.wait_for("notice", 2, kind="worker_crashed")
    server.send([*packets[350:], bye(1)])
    (end,) = server.wait_for("stream_end", reason="bye")
    assert end["duration"] == pytest.approx(len(packets) / 50, abs=0.05)
    assert len(of_type(server.events, "stream_start")) == 1
    assert heard(server.events)[-1][0] > 25


def test_kill_9_leaves_whole_lines_and_no_workers(listener, packets, tmp_path):
    server = listener("rtp://:0", "--log", log := tmp_path / "log")
    server.send(packets)
    wait_until(lambda: "utterance" in log.read_text())
    orphans = workers(server)
    server.kill()
    assert parse(log.read_text())[0]["type"] == "stream_start"

    def has_ended(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    assert orphans
    wait_until(lambda: all(map(has_ended, orphans)))


def test_the_log_is_reopened_after_rotation(listener, packets, tmp_path):
    server = listener("rtp://:0", "--log", log := tmp_path / "log", "--workers", 0)
    server.send(packets[:20])
    wait_until(log.read_text)
    old = log.rename(tmp_path / "log.1")
    server.stop()
    assert (parse(old.read_text())[0]["type"], parse(log.read_text())[-1]["type"]) == (
        "stream_start",
        "stream_end",
    )


def test_a_stalled_reader_blocks_nothing_and_loses_nothing(call):
    port = free_port()
    command = [
        *COMMAND,
        "listen",
        *[call] * 30,
        "rtp://:0",
        "--model",
        "classic",
        "--metrics",
        f":{port}",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        wait_until(lambda: 'events_total{type="stream_end"} 30' in get(port, "/metrics"))
        assert get(port, "/health") == "ok\n"
        process.terminate()
        output = process.stdout.read()
    assert len(output) > 65536  # more than a pipe holds
    assert len(of_type(parse(output), "stream_end")) == 30


def test_metrics_count_streams_and_loss(listener, packets):
    port = free_port()
    server = listener("rtp://:0", "--metrics", f":{port}", "--workers", 0)
    server.send(packets[:100] + packets[103:300])
    server.wait_for("utterance", 2)
    text = get(port, "/metrics")
    for line in (
        "streamemo_streams 1.0",
        "streamemo_lost_packets_total 3.0",
        "streamemo_lag_seconds",
    ):
        assert line in text


def test_metrics_name_a_port_that_is_taken():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert "choose another port" in refusal(
            "listen", "rtp://:0", "--model", "classic", "--metrics", f":{port}"
        )


def test_metrics_drop_a_client_that_stalls_and_serve_others_meanwhile(monkeypatch, capfd):
    monkeypatch.setattr(metrics, "REQUEST_S", 0.5)
    sink = MetricsSink(f":{(port := free_port())}", lambda: Status(3, 0, 0, 0, 0, 0.0, None))
    with contextlib.closing(sink), socket.create_connection(("127.0.0.1", port), 20) as stalled:
        stalled.sendall(b"GET /met")
        assert "streamemo_streams 3.0" in get(port, "/metrics")
        assert get(port, "/other").startswith("404")
        assert stalled.recv(1) == b""
    assert capfd.readouterr().err == ""


@linux_only
def test_packets_that_the_kernel_dropped_are_counted(listener):
    server = listener("rtp://:0", "--workers", 0)
    server.process.send_signal(signal.SIGSTOP)
    server.send(rtp(0, 0, bytes(60000)) for _ in range(1500))
    server.process.send_signal(signal.SIGCONT)
    assert "kernel" in server.wait_for("notice", kind="audio_dropped")[0]["message"]


def test_a_stall_of_the_monitor_is_not_its_callers_silence(listener, speech, packets):
    server = listener("rtp://:0", "audiosocket://:0", "--idle-timeout", 1, "--workers", 0)
    with dial(server.ports[1], 1) as connection:
        server.send(packets[:50])
        send_audio(connection, speech[:8000])
        server.wait_for("stream_start", 2)
        server.process.send_signal(signal.SIGSTOP)
        time.sleep(2.5)
        server.process.send_signal(signal.SIGCONT)
        time.sleep(0.1)  # as when the audio is behind that of other calls
        server.send([*packets[50:100], bye(1)])
        send_audio(connection, speech[8000:16000])
    assert [end["duration"] for end in server.wait_for("stream_end", 2)] == [2, 2]
    assert kinds(server.stop()) == []


@linux_only
def test_at_the_open_file_limit_calls_wait_with_one_notice_and_are_then_heard(listener, speech):
    port = free_port()
    server = listener("audiosocket://:0", "--workers", 0, "--metrics", f":{port}")
    psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_NOFILE, (48, 48))
    with contextlib.ExitStack() as calls:
        for number in range(60):
            send_audio(calls.enter_context(dial(server.port, number)), speech[:800])
        assert "ulimit" in server.wait_for("notice", kind="stream_limit")[0]["message"]
        assert get(port, "/health") == "503 overloaded\n"
    server.wait_for("stream_end", 60, duration=0.1)
    wait_until(lambda: get(port, "/health") == "ok\n")
    assert kinds(server.stop()) == ["stream_limit"]


def test_a_refused_call_is_taken_up_when_there_is_room_and_agents_take_none(listener, speech):
    sources = ("audiosocket://:0?role=caller", "audiosocket://:0?role=agent")
    server = listener(*sources, "--max-streams", 1)
    with (
        dial(server.ports[1], 1) as agent,
        dial(server.port, 1) as first,
        dial(server.port, 2) as late,
    ):
        for n_streams, connection in enumerate((agent, first, late), 1):
            send_audio(connection, speech[:16000])
            server.wait_for("stream_start", n_streams)
        assert server.wait_for("notice", kind="stream_limit")[0]["call"].endswith("2")
        first.close()
        server.wait_for("notice", kind="resumed")
        send_audio(late, speech)
    ends = server.wait_for("stream_end", 3)
    assert sorted(end["unanalysed_time"] for end in ends) == [0, 0, 2]
    assert max(end["speech_time"] for end in ends) > 10
    assert kinds(server.events) == ["stream_limit", "resumed"]


def test_a_listener_that_dies_fails_the_health_check_and_leaves_its_traceback(
    classic, capfd, monkeypatch
):
    monkeypatch.setattr("streamemo.runner.runner.REMINDER_S", 0)

    class Broken(Source):
        def run(self, emit, stop):
            raise KeyError("a bug")

    port = free_port()
    runner = Runner(
        [Broken("broken", SourceKind.SERVER), open_source("rtp://:0", FeedOptions())],
        AnalysisSettings(classic, "classic"),
    )
    runner.sinks += [StderrSink(), MetricsSink(f":{port}", runner.status)]
    (thread := threading.Thread(target=runner.run)).start()
    try:
        wait_until(lambda: "source_error" in get(port, "/metrics"))
        assert get(port, "/health") == "503 a source has failed\n"
        wait_until(lambda: 'kind="source_error"} 2' in get(port, "/metrics"))  # it is told again
    finally:
        runner.stop()
        thread.join()
    assert 'raise KeyError("a bug")' in capfd.readouterr().err
