import contextlib
import signal
import subprocess
import urllib.request

import psutil
import pytest

from tests.helpers import (
    COMMAND,
    bye,
    free_port,
    heard,
    linux_only,
    of_type,
    parse,
    posix_only,
    raw,
    rtp,
    rtp_stream,
    wait_until,
)

pytestmark = posix_only


def workers(server):
    children = psutil.Process(server.process.pid).children()
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


def get(port, path):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return opener.open(f"http://127.0.0.1:{port}{path}").read().decode()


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


@linux_only
def test_packets_that_the_kernel_dropped_are_counted(listener):
    server = listener("rtp://:0", "--workers", 0)
    server.process.send_signal(signal.SIGSTOP)
    server.send(rtp(0, 0, bytes(60000)) for _ in range(1500))
    server.process.send_signal(signal.SIGCONT)
    assert "kernel" in server.wait_for("notice", kind="audio_dropped")[0]["message"]
