import asyncio
import contextlib
import json
import socket
import threading
from itertools import islice

import pytest

from streamemo import Alert, AlertEnd, Notice
from streamemo.errors import SinkError
from streamemo.readers.events import read_events
from streamemo.readers.node_liveness import Liveness
from streamemo.sinks import nats as publisher
from tests.helpers import (
    Broker,
    Process,
    certificate,
    free_port,
    heard,
    listen,
    of_type,
    parse,
    posix_only,
    raw,
    refusal,
    rtp_stream,
    run,
    wait_until,
)

pytestmark = posix_only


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
    sink.write(numbered(15))
    assert "events_dropped" in notices
    broker.start()
    with pytest.raises(SinkError):
        sink.close()
    assert stored(broker.url) == [f"run-{n}" for n in range(10)]


def numbered(n_events):
    return [Notice(kind="k", message="m", id=f"run-{n}") for n in range(n_events)]


def stored(url):
    return [event["id"] for event in parse(run("tail", url).stdout)]


def make_stream(url, **config):
    import nats

    async def make():
        client = await nats.connect(url)
        await client.jetstream().add_stream(
            name="STREAMEMO", subjects=["streamemo.events.>"], **config
        )
        await client.close()

    asyncio.run(make())


@contextlib.contextmanager
def spoiling_proxy(port, old, new):
    """Changes the first `old` that passes either way. Yields its URL."""
    left = [old]

    def carry(source, target):
        with contextlib.suppress(OSError), target:
            while data := source.recv(1 << 20):
                target.sendall(data.replace(left.pop(), new, 1) if left and old in data else data)

    def serve():
        with contextlib.suppress(OSError):
            while ours := server.accept()[0]:
                theirs = socket.create_connection(("127.0.0.1", port))
                for ends in ((ours, theirs), (theirs, ours)):
                    threading.Thread(target=carry, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield f"nats://127.0.0.1:{server.getsockname()[1]}"
    assert not left


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"PUB streamemo.events", b"PUB streamemo.nobody"), (b'"seq":3}', b'"qes":3}')],
    ids=["a send", "an acknowledgement"],
)
def test_one_failure_among_successes_loses_and_doubles_nothing(broker, old, new):
    broker.start()
    make_stream(broker.url, duplicate_window=0.1)  # so the server cannot drop repeats for us
    with spoiling_proxy(broker.port, old, new) as url:
        sink = publisher.NatsSink(url, "n", "run", lambda *_: None)
        sink.write(numbered(9))
        sink.close()
    assert sorted(stored(broker.url)) == [f"run-{n}" for n in range(9)]


def test_a_reader_loses_nothing_if_the_connection_ends_as_it_acknowledges(broker, monkeypatch):
    import nats

    broker.start()
    sink = publisher.NatsSink(broker.url, "n", "run", print)
    sink.write(numbered(3))
    sink.close()

    async def fail_once(_message):
        monkeypatch.undo()
        raise nats.errors.ConnectionClosedError

    monkeypatch.setattr(nats.aio.msg.Msg, "ack", fail_once)
    batches = islice(read_events(broker.url, follow=True, warn=print), 3)
    assert [event for batch in batches for _, event in batch] == numbered(3)


def test_an_event_that_can_never_be_stored_is_reported_and_blocks_nothing(broker):
    broker.start()
    make_stream(broker.url, max_msg_size=500)
    notices = []
    sink = publisher.NatsSink(broker.url, "n", "run", lambda *notice: notices.append(notice))
    sink.write([Notice(kind="k", message="m" * 999, id="large"), *numbered(2)])
    with pytest.raises(SinkError):
        sink.close()
    assert (notices[0][0], "large" in notices[0][1]) == ("events_dropped", True)
    assert stored(broker.url) == ["run-0", "run-1"]


def test_the_end_of_an_alert_is_not_dropped_as_a_repeat_of_it(broker):
    broker.start()
    sink = publisher.NatsSink(broker.url, "n", "run", print)
    sink.write([Alert(rule="r", emotion="anger", at=1, text="", id="a"), AlertEnd(at=2, id="a")])
    sink.close()
    assert stored(broker.url) == ["a", "a"]


def test_a_batch_whose_broker_is_down_fails(broker, call):
    done = run("listen", call, "--model", "classic", "--publish", broker.url)
    assert (done.returncode, parse(done.stdout)[-1]["kind"]) == (1, "events_dropped")


def test_any_server_of_a_list_will_do(broker, call):
    broker.start("--user", "u", "--pass", "a/b,c#d")
    urls = f"nats://127.0.0.1:{free_port()}, {broker.url.replace('//', '//u:a/b,c#d@')}"
    assert listen(call, "--publish", urls) == parse(run("tail", urls).stdout)


def test_a_node_moves_to_a_server_that_its_cluster_told_it_of(broker, tmp_path):
    servers, ports = [Broker(tmp_path / name) for name in "abc"], [free_port() for _ in "abc"]
    routes = [f"nats://127.0.0.1:{port}" for port in ports]
    try:
        for server, route in zip(servers, routes, strict=True):
            flags = f"-n {server.folder.name} --cluster_name c --cluster {route} --routes"
            server.start(*flags.split(), ",".join(routes))
        sink = publisher.NatsSink(servers[0].url, "n", "run", lambda *_: None)
        sink.write(numbered(6)[:3])
        wait_until(lambda: len(stored(servers[1].url)) == 3)
        servers[0].kill()
        sink.write(numbered(6)[3:])
        wait_until(lambda: len(stored(servers[1].url)) == 6)
        sink.close()
        assert sorted(wait_until(lambda: stored(servers[2].url))) == [f"run-{n}" for n in range(6)]
    finally:
        for server in servers:
            server.kill()


@pytest.mark.parametrize(
    "url",
    [
        "nats://u:s3cret",
        "nats://u:s3cret@127.0.0.1:port",
        "nats://u:s3cret@[::1",
        "nats://u:s3cret/x@127.0.0.1:{}",
        "nats://s3cret#x@127.0.0.1:{}",
        "nats:/u:s3cret@127.0.0.1:{}",
        "u:s3cret@127.0.0.1:{}",
        "http://u:s3cret@127.0.0.1:{}",
    ],
)
def test_a_malformed_url_never_shows_its_password(broker, url):
    assert "s3cret" not in refusal("tail", url.format(broker.port))


def test_a_lost_node_is_back_when_it_restarts_but_not_because_an_older_run_has_its_name():
    def changes(now_s):
        return [json.loads(line)["kind"] for line in liveness.changes(now_s)]

    liveness = Liveness()
    for run_id, now_s in (("older", 0), ("dies", 1), ("older", 20)):
        liveness.heartbeat(run_id, "a", now_s)
    assert changes(20) == ["node_lost"]
    liveness.heartbeat("restarted", "a", 21)
    assert (changes(21), changes(22)) == (["node_back"], [])


def test_tags_reach_those_who_read_the_broker(broker, call):
    broker.start()
    for queue in ("a.b >", "other"):
        listen(call, "--publish", broker.url, "--tag", f"queue={queue}")
    events = parse(run("tail", broker.url, "--tag", "queue=a.b >").stdout)
    assert [end["tags"] for end in of_type(events, "stream_end")] == [{"queue": "a.b >"}]
