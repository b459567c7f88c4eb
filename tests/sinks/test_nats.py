import socket
import subprocess

import pytest

from streamemo import Notice
from streamemo.sinks.nats import publisher
from tests.helpers import (
    Process,
    certificate,
    free_port,
    heard,
    listen,
    parse,
    posix_only,
    program,
    raw,
    refusal,
    rtp_stream,
    run,
    wait_until,
)

pytestmark = posix_only


class Broker:
    def __init__(self, folder):
        self.port, self.folder, self.process = free_port(), folder, None
        self.url = f"nats://127.0.0.1:{self.port}"

    def start(self, *flags):
        command = [
            program("nats-server"),
            "-a",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-js",
            "-sd",
            self.folder,
        ]
        self.process = subprocess.Popen([*command, *flags], stderr=subprocess.DEVNULL)
        wait_until(self._answers)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


@pytest.fixture
def broker(tmp_path):
    pytest.importorskip("nats")
    server = Broker(tmp_path)
    yield server
    server.kill()


def test_three_nodes_lose_and_double_nothing_when_the_broker_is_killed(broker, listener, speech):
    broker.start()
    packets = rtp_stream(raw(speech, "ULAW"))
    nodes = [
        listener("rtp://:0", "--publish", broker.url, "--node", name, "--workers", 0)
        for name in "abc"
    ]
    reader = Process("tail", broker.url, "-f")
    try:
        for node in nodes:
            node.send(packets[:500])
        reader.wait_for("utterance", 6)
        broker.kill()
        for node in nodes:
            node.send(packets[500:1000])
            node.wait_for("notice", kind="broker_down")
        broker.start()
        for node in nodes:
            node.send(packets[1000:])
            node.wait_for("notice", kind="broker_up")
        logs = [node.stop() for node in nodes]
        reader.wait_for("stream_end", 3)
    finally:
        reader.kill()
    for central in (parse(run("tail", broker.url).stdout), reader.events):
        assert [[e for e in central if e["node"] == name] for name in "abc"] == logs
    assert "3 ended" in run("tail", broker.url, "--dashboard").stdout


def test_a_node_that_dies_is_reported_and_one_that_leaves_is_not(broker, listener, speech, call):
    broker.start()
    listen(call, "--publish", broker.url, "--node", "leaves")
    node = listener("rtp://:0", "--publish", broker.url, "--node", "dies", "--workers", 0)
    node.send(rtp_stream(raw(speech[:8000], "ULAW")))
    reader = Process("tail", broker.url, "-f")
    try:
        reader.wait_for("stream_start", node="dies")
        node.kill()
        assert [notice["node"] for notice in reader.wait_for("notice", kind="node_lost")] == [
            "dies"
        ]
    finally:
        reader.kill()


def test_credentials_and_tls(broker, call, tmp_path):
    cert, key = certificate(tmp_path)
    broker.start("--user", "u", "--pass", "s3cret", "--tls", "--tlscert", cert, "--tlskey", key)
    url, trust = f"tls://127.0.0.1:{broker.port}", {"NATS_CA": str(cert)}
    local = listen(
        call, "--publish", url, env=trust | {"NATS_USER": "u", "NATS_PASSWORD": "s3cret"}
    )
    assert parse(run("tail", url.replace("//", "//u:s3cret@"), env=trust).stdout) == local
    assert heard(local)
    message = refusal(
        "report", url.replace("//", "//u:wr0ng@"), "-o", tmp_path / "r.html", env=trust
    )
    assert ("Authorization" in message, "wr0ng" in message) == (True, False)


def test_tls_is_never_dropped_for_a_server_that_lacks_it(broker):
    broker.start()
    assert "secure connection" in refusal("tail", f"tls://u:s3cret@127.0.0.1:{broker.port}")


def test_past_the_bound_a_notice_says_so_and_the_oldest_still_arrive(broker, monkeypatch):
    monkeypatch.setattr(publisher, "MOST_WAITING", 10)
    notices = []
    sink = publisher.NatsSink(broker.url, "n", "run", lambda kind, _: notices.append(kind))
    sink.write([Notice(kind="k", message="m", id=f"run-{n}") for n in range(15)])
    assert "events_dropped" in notices
    broker.start()
    sink.close()
    assert [e["id"] for e in parse(run("tail", broker.url).stdout)] == [
        f"run-{n}" for n in range(10)
    ]
