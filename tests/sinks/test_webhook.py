import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from streamemo import Alert
from streamemo.sinks.webhook import WebhookSink
from tests.helpers import listen, of_type, refusal, run

ALERT = Alert(
    stream="s",
    call="<!channel>",
    role="caller",
    rule="r",
    emotion="anger",
    at=1,
    text="5 s of anger",
)


@pytest.fixture
def hook():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            server.answering.wait(20)
            self.send_response(server.statuses.pop(0) if server.statuses else 200)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.bodies, server.statuses, server.answering = [], [], threading.Event()
    server.url = f"http://127.0.0.1:{server.server_port}/secret"
    server.answering.set()
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    yield server
    server.shutdown()


@pytest.mark.parametrize(
    ("statuses", "n_posts", "n_notices"),
    [([], 1, 0), ([503, 429], 3, 0), ([500] * 4, 4, 1), ([404], 1, 1), ([302], 1, 1)],
)
def test_it_retries_what_may_pass_and_reports_what_does_not(hook, statuses, n_posts, n_notices):
    hook.statuses, notices = list(statuses), []
    sink = WebhookSink(hook.url, lambda _, message: notices.append(message))
    sink.write([ALERT])
    sink.close()
    assert (len(hook.bodies), len(notices)) == (n_posts, n_notices)
    assert hook.bodies[0]["text"] == "Call &lt;!channel&gt; (caller): 5 s of anger"
    assert "secret" not in "".join(notices)


def test_a_stalled_webhook_holds_up_nothing(hook, listener, call):
    hook.answering.clear()
    monitor = listener(str(call), "--alert-emotions", "neutral", "--webhook", hook.url)
    monitor.wait_for("stream_end")
    hook.answering.set()
    assert monitor.process.wait(20) == 0


def test_listen_posts_each_alert(hook, call):
    alerts = of_type(listen(call, "--alert-emotions", "neutral", "--webhook", hook.url), "alert")
    assert [body["at"] for body in hook.bodies] == [alert["at"] for alert in alerts] != []


def test_a_test_alert(hook):
    assert run("test-alert", env={"STREAMEMO_WEBHOOK": hook.url}).returncode == 0
    assert "test alert" in hook.bodies[0]["text"]
    hook.statuses = [403]
    assert "403" in refusal("test-alert", "--webhook", hook.url)
