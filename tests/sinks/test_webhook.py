import asyncio
import signal
import threading
import time
from email.utils import formatdate

import pytest
from msgspec.structs import replace

from streamemo import Alert
from streamemo.errors import SinkError
from streamemo.sinks import webhook
from streamemo.sinks.webhook_messages import Webhook
from tests.helpers import free_port, listen, of_type, posix_only, refusal, run, wait_until

ALERT = Alert(
    id="run-1",
    stream="s",
    call="<!channel>",
    role="caller",
    rule="r",
    emotion="anger",
    at=1,
    text="5 s of anger",
)


@pytest.fixture
def post(monkeypatch):
    """Posts with short waits. Returns the notices' kinds, and "error" if closing failed."""
    monkeypatch.setattr(webhook, "LONGEST_WAIT_S", 0.01)

    def post(url, *alerts):
        notices = []
        sink = webhook.WebhookSink(
            Webhook(url), lambda *notice: notices.append(notice), lambda: False
        )
        sink.write(alerts)
        try:
            sink.close()
        except SinkError as error:
            notices.append(("error", str(error)))
        assert "secret" not in str(notices)
        return [kind for kind, _ in notices]

    return post


@pytest.mark.parametrize(
    ("statuses", "n_posts", "notices"),
    [
        ([], 1, []),
        ([503], 2, []),
        ([500, 429] * 10, 21, ["webhook_down", "webhook_up"]),
        ([404], 1, ["webhook_failed", "error"]),
        ([302], 1, ["webhook_failed", "error"]),
    ],
)
def test_it_retries_what_may_pass_and_reports_what_does_not(hook, post, statuses, n_posts, notices):
    hook.statuses = list(statuses)
    assert post(hook.url, ALERT) == notices
    assert hook.keys == [body["id"] for body in hook.bodies] == ["run-1"] * n_posts
    assert hook.bodies[0]["text"] == "Call &lt;!channel&gt; (caller): 5 s of anger"


def test_an_alert_is_tried_for_ten_minutes_and_then_reported(hook, post, monkeypatch):
    class Clock:
        """Each post takes a minute."""

        time = time.time

        def monotonic():
            return 1000 + 60 * len(hook.bodies)

    monkeypatch.setattr(webhook, "time", Clock)
    hook.statuses = [503] * 9
    assert post(hook.url, ALERT) == ["webhook_down", "webhook_up"]
    hook.statuses = [503] * 99
    assert post(hook.url, ALERT, ALERT) == ["webhook_down", *["webhook_failed"] * 2, "error"]
    assert len(hook.bodies) == 20


@pytest.mark.parametrize("header", [lambda: "1", lambda: formatdate(time.time() + 3, usegmt=True)])
def test_retry_after_is_obeyed(hook, post, header):
    hook.statuses, hook.retry_after = [429], header()
    assert post(hook.url, ALERT) == []
    assert hook.times[1] - hook.times[0] >= 1


def test_a_dripping_answer_times_out(hook, post, monkeypatch):
    monkeypatch.setattr(webhook, "ANSWER_S", 1.5)
    hook.statuses = ["drip"]
    assert (post(hook.url, ALERT), len(hook.bodies)) == ([], 2)


def test_a_slow_webhook_gets_the_alert_once(hook, post):
    hook.answering.clear()
    threading.Timer(webhook.CONNECT_S + 1, hook.answering.set).start()
    assert (post(hook.url, ALERT), len(hook.bodies)) == ([], 1)


def test_an_alert_that_breaks_the_webhook_does_not_hold_back_the_next(hook, post, monkeypatch):
    monkeypatch.setattr(webhook, "KEEP_TRYING_S", 3)
    assert post(hook.url, replace(ALERT, id="poison"), ALERT).count("webhook_failed") == 1
    assert hook.keys.index("run-1") == webhook.TRIES_IN_TURN


@posix_only
def test_a_batch_waits_for_its_webhook_and_fails_if_it_is_stopped_first(listener, call):
    url = f"http://127.0.0.1:{free_port()}/secret"
    monitor = listener(str(call), "--alert-emotions", "neutral", "--webhook", url)
    assert "refused" in monitor.wait_for("notice", kind="webhook_down")[0]["message"]
    monitor.wait_for("stream_end")
    monitor.process.send_signal(signal.SIGTERM)
    assert wait_until(monitor.process.poll) == 1
    (alert, *_) = monitor.wait_for("alert")
    assert alert["id"] in monitor.wait_for("notice", kind="webhook_failed")[0]["message"]


def test_a_batch_whose_alerts_were_refused_fails(hook, call):
    hook.statuses = [403] * 9
    flags = "--model classic --alert-emotions neutral --webhook"
    done = run("listen", call, *flags.split(), hook.url)
    assert (done.returncode, "answered 403" in done.stderr) == (1, True)


def test_a_stalled_webhook_holds_up_nothing(hook, listener, call):
    hook.answering.clear()
    monitor = listener(str(call), "--alert-emotions", "neutral", "--webhook", hook.url)
    monitor.wait_for("stream_end")
    hook.answering.set()
    assert monitor.process.wait(20) == 0


def test_listen_posts_each_alert(hook, call):
    alerts = of_type(listen(call, "--alert-emotions", "neutral", "--webhook", hook.url), "alert")
    assert [body["id"] for body in hook.bodies] == [alert["id"] for alert in alerts] != []


def test_a_test_alert(hook):
    assert run("test-alert", env={"STREAMEMO_WEBHOOK": hook.url}).returncode == 0
    assert "test alert" in hook.bodies[0]["text"]
    hook.statuses = [403]
    assert "403" in refusal("test-alert", "--webhook", hook.url)


def test_the_text_says_whose_call_it_is_and_where_to_hear_it(hook):
    tags = {"team": "<!here>", "agent": "7"}
    asyncio.run(
        webhook.post_alert(
            Webhook(hook.url), replace(ALERT, tags=tags, recording_url="https://r/1")
        )
    )
    assert hook.bodies[0]["text"].endswith("of anger · agent 7, team &lt;!here&gt; · https://r/1")
    assert hook.bodies[0]["tags"] == tags
