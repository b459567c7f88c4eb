"""Post alerts to a URL, as JSON that Slack accepts. The URL is a secret, and is never shown."""

import html
import http.client
import threading
import urllib.error
import urllib.request
from collections.abc import Sequence
from urllib.parse import urlsplit

import msgspec

from streamemo.errors import SinkError
from streamemo.events import Alert, Event
from streamemo.sinks import Notify
from streamemo.sinks.outbox import Outbox
from streamemo.text import count, printable

TIMEOUT_S = 5.0
RETRY_AFTER_S = (0.5, 2.0, 8.0)
MOST_WAITING = 1000
CLOSE_S = 8.0


class _Refused(SinkError):
    """Trying again would not help."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow with a GET, and the alert would seem sent."""

    def redirect_request(self, *_: object) -> None:
        return None


def check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isascii() or " " in url or parts.username:
        raise SinkError(
            "--webhook takes an http:// or https:// URL with no spaces and no user name"
        )


def post_alert(url: str, alert: Alert) -> None:
    """One try. The body is the event, with a `text` that also says which call it is."""
    who = f"Call {alert.call} ({alert.role or alert.stream})" if alert.call else alert.stream
    text = printable(f"{who}{f' on {alert.node}' if alert.node else ''}: {alert.text}")
    # Slack obeys <...>, so a call id could otherwise ping a whole channel.
    body = msgspec.to_builtins(alert) | {"text": html.escape(text, quote=False), "mrkdwn": False}
    headers = {"Content-Type": "application/json", "User-Agent": "streamemo"}
    request = urllib.request.Request(url, msgspec.json.encode(body), headers)
    try:
        urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT_S).close()
    except urllib.error.HTTPError as error:
        error.close()
        temporary = error.code >= 500 or error.code in (408, 429)
        raise (SinkError if temporary else _Refused)(f"the webhook answered {error.code}") from None
    except (OSError, http.client.HTTPException, ValueError) as error:
        cause = getattr(error, "reason", None) or type(error).__name__
        raise SinkError(f"the webhook cannot be reached ({cause})") from None


class WebhookSink:
    def __init__(self, url: str, notify: Notify) -> None:
        check_url(url)
        self._url, self._notify = url, notify
        self._n_posted = 0
        self._closing = threading.Event()
        self._outbox = Outbox(self._post_all, MOST_WAITING)

    def write(self, events: Sequence[Event]) -> None:
        alerts = [event for event in events if isinstance(event, Alert)]
        if alerts and (n_dropped := self._outbox.offer(alerts)):
            self._failed(f"{count(n_dropped, 'alert')} not posted: the webhook is too far behind")

    def close(self) -> None:
        self._closing.set()
        n_posted = None
        while n_posted != self._n_posted:  # for as long as alerts are getting through
            n_posted = self._n_posted
            if self._outbox.close(CLOSE_S):
                return
        self._failed("some alerts were not posted before the end: the webhook is not answering")

    def _post_all(self, alerts: list[Alert]) -> None:
        for alert in alerts:
            for wait_s in (*RETRY_AFTER_S, None):
                try:
                    post_alert(self._url, alert)
                    self._n_posted += 1
                    break
                except SinkError as error:
                    if wait_s is None or isinstance(error, _Refused):
                        self._failed(f"the alert for {alert.stream} was not posted: {error}")
                        break
                    self._closing.wait(wait_s)

    def _failed(self, message: str) -> None:
        self._notify("webhook_failed", message)
