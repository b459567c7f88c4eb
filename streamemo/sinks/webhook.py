"""Post alerts to webhooks, and try again when that fails. No URL is ever shown."""

import asyncio
import contextlib
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz

import httpx2

from streamemo.errors import SinkError
from streamemo.events import Alert, Event, NoticeKind
from streamemo.sinks import Notify
from streamemo.sinks.webhook_messages import Webhook
from streamemo.text import count

CONNECT_S, ANSWER_S = 5.0, 20.0  # the second is for the whole post, however the answer trickles in
KEEP_TRYING_S = 600.0
FIRST_WAIT_S, LONGEST_WAIT_S = 0.5, 10.0
LONGEST_RETRY_AFTER_S = 3600.0
TRIES_IN_TURN = 8  # then others go first, in case it is this alert that the webhook fails on
MOST_WAITING = 10_000
STOP_S = 8.0
POLL_S = 0.05


class _Temporary(SinkError):
    """Trying again may help."""

    def __init__(self, message: str, retry_after_s: float = 0.0) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


async def post_alert(webhook: Webhook, alert: Alert, console_url: str | None = None) -> None:
    """One try."""
    body, headers = webhook.request(alert, console_url, time.time())
    try:
        async with (
            asyncio.timeout(ANSWER_S),
            httpx2.AsyncClient(timeout=httpx2.Timeout(None, connect=CONNECT_S)) as client,
            client.stream("POST", webhook.url, content=body, headers=headers) as answer,
        ):
            status, retry_after = answer.status_code, answer.headers.get("Retry-After", "")
    except TimeoutError:
        raise _Temporary(f"the webhook did not answer within {ANSWER_S:g} s") from None
    except Exception as error:  # the client's own, and those of its proxy and TLS settings
        raise _Temporary(f"the webhook cannot be reached ({_root_cause(error)})") from None
    if status >= 500 or status in (408, 425, 429):
        raise _Temporary(f"the webhook answered {status}", _seconds_until(retry_after))
    if status >= 300:  # following a redirect would turn the post into a GET
        raise SinkError(f"the webhook answered {status}")


@dataclass
class _Pending:
    alert: Alert
    raised_s: float
    n_tries: int = 0


class WebhookSink:
    """Alerts must carry their `id`. They are posted one at a time, oldest first.

    `close` waits for them as long as they are tried, or only briefly once `stopping` is true.
    """

    def __init__(
        self,
        webhook: Webhook,
        notify: Notify,
        stopping: Callable[[], bool],
        console_url: str | None = None,
    ) -> None:
        self._console_url = console_url
        self._webhook, self._notify, self._stopping = webhook, notify, stopping
        self._waiting: deque[_Pending] = deque()
        self._n_given_up = self._n_overflowed = 0
        self._n_failures = 0  # in a row
        self._answered_s = 0.0
        self._closing = False
        self._thread = threading.Thread(target=lambda: asyncio.run(self._run()), daemon=True)
        self._thread.start()

    def write(self, events: Sequence[Event]) -> None:
        for alert in (event for event in events if isinstance(event, Alert)):
            if len(self._waiting) < MOST_WAITING:
                self._waiting.append(_Pending(alert, time.monotonic()))
            else:
                self._n_overflowed += 1
                self._report(alert, f"{MOST_WAITING:,} others are waiting")

    def close(self) -> None:
        self._closing = True
        self._thread.join()
        for pending in self._waiting:
            self._report(pending.alert, "the monitor stopped first")
        if n_alerts := self._n_given_up + self._n_overflowed + len(self._waiting):
            raise SinkError(f"the webhook never confirmed {count(n_alerts, 'alert')}")

    async def _run(self) -> None:
        posting = asyncio.create_task(self._post_all())
        while not (posting.done() or (self._closing and self._stopping())):
            await asyncio.wait([posting], timeout=POLL_S)
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(posting, STOP_S)

    async def _post_all(self) -> None:
        while self._waiting or not self._closing:
            await asyncio.sleep(await self._post_first() if self._waiting else POLL_S)

    async def _post_first(self) -> float:
        """Returns how long to wait before the next try."""
        try:
            await post_alert(self._webhook, self._waiting[0].alert, self._console_url)
        except _Temporary as error:
            return self._postpone(error)
        except SinkError as error:
            self._give_up(error)
        else:
            self._waiting.popleft()
            if self._n_failures > 1:
                self._notify(NoticeKind.WEBHOOK_UP, "the webhook is taking alerts again")
        self._n_failures, self._answered_s = 0, time.monotonic()
        return 0.0

    def _postpone(self, error: _Temporary) -> float:
        first, since_s = self._waiting[0], time.monotonic() - KEEP_TRYING_S
        first.n_tries += 1
        self._n_failures += 1
        if self._n_failures == 2:
            message = f"{error}; trying each alert for {KEEP_TRYING_S / 60:.0f} minutes"
            self._notify(NoticeKind.WEBHOOK_DOWN, message)
        if first.raised_s <= since_s and (first.n_tries >= TRIES_IN_TURN or self._n_failures > 1):
            self._give_up(error)
        elif first.n_tries >= TRIES_IN_TURN:
            self._waiting.rotate(-1)
        # If it has been down all that time, the others have had their chance too.
        while self._waiting and max(self._waiting[0].raised_s, self._answered_s) <= since_s:
            self._give_up(error)
        wait_s = min(FIRST_WAIT_S * 2.0 ** min(self._n_failures - 1, 10), LONGEST_WAIT_S)
        return max(wait_s, error.retry_after_s) if self._waiting else 0.0

    def _give_up(self, error: SinkError) -> None:
        self._n_given_up += 1
        self._report(self._waiting.popleft().alert, str(error))

    def _report(self, alert: Alert, cause: str) -> None:
        message = f"alert {alert.id} for {alert.stream} was not confirmed: {cause}"
        self._notify(NoticeKind.WEBHOOK_FAILED, message)


class WebhookRouter:
    """Each webhook has a queue of its own, so one that is down holds up no other."""

    def __init__(
        self,
        webhooks_of: Callable[[Alert], Iterable[Webhook]],
        make_sink: Callable[[Webhook], WebhookSink],
    ) -> None:
        self._webhooks_of, self._make_sink = webhooks_of, make_sink
        self._sinks: dict[Webhook, WebhookSink] = {}

    def write(self, events: Sequence[Event]) -> None:
        for alert in (event for event in events if isinstance(event, Alert)):
            for webhook in self._webhooks_of(alert):
                if webhook not in self._sinks:
                    self._sinks[webhook] = self._make_sink(webhook)
                self._sinks[webhook].write([alert])

    def close(self) -> None:
        with ThreadPoolExecutor(len(self._sinks) + 1) as pool:
            list(pool.map(WebhookSink.close, self._sinks.values()))


def _seconds_until(retry_after: str) -> float:
    """The header holds a number of seconds, or a date."""
    try:
        date = parsedate_tz(retry_after)
        wait_s = mktime_tz(date) - time.time() if date else float(retry_after)
    except ValueError, OverflowError:
        return 0.0
    return min(wait_s, LONGEST_RETRY_AFTER_S) if wait_s > 0 else 0.0


def _root_cause(error: BaseException) -> str:
    """The system's own words, since the client's may quote the URL."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return getattr(error, "strerror", None) or type(error).__name__
