"""Attach the dashboard, the log and standard error to a runner, and run it."""

import socket
import sys
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from streamemo.cli.options import print_message
from streamemo.cli.signals import handle_signals
from streamemo.clips.folder import ClipFolder
from streamemo.errors import SinkError
from streamemo.events import Alert, Event, Notice, NoticeKind
from streamemo.rules.rules_file import RulesFile
from streamemo.runner.runner import INCOMPLETE, Runner
from streamemo.sinks import Sink
from streamemo.sinks.clips import ClipSink
from streamemo.sinks.log import LogSink
from streamemo.sinks.stderr import MOST_LINES, StderrSink
from streamemo.sinks.webhook_messages import Webhook
from streamemo.sources.source import SourceKind

if TYPE_CHECKING:
    from streamemo.console.settings import Settings

STANDARD_OUTPUT = "-"


def run(
    runner: Runner,
    log: str | None,
    caption: str = "",
    *,
    progress: Sink | None = None,
    subtitle: Callable[[str, float], str] | None = None,
    on_ready: Callable[[], None] = lambda: None,
    console: tuple[Settings, socket.socket] | None = None,
) -> None:
    """`log` is a path, `STANDARD_OUTPUT` or None. With no `progress` and no `console`, the
    dashboard shows wherever it can."""
    servers = [source.name for source in runner.sources if source.kind is SourceKind.SERVER]
    has_other_outputs = bool(runner.sinks or console)
    log_sink = log and LogSink(None if log == STANDARD_OUTPUT else Path(log), runner.fail)
    on_screen = sys.stdout.isatty() and log != STANDARD_OUTPUT and not (progress or console)
    # The dashboard would hide a failure, so on a terminal failures are told after it has gone.
    runner.sinks[:0] = [progress or (_DeferredFailures() if on_screen else StderrSink())]
    handle_signals(runner, log_sink or None)
    if on_screen:
        from streamemo.views.dashboard.screen import Dashboard

        caption = " · ".join(filter(None, [caption, *servers, log and f"log: {log}"]))
        dashboard = Dashboard(
            caption, runner.streams.meters, runner.streams.reset_baseline, subtitle
        )
        runner.sinks.insert(1, dashboard)
        dashboard.show(runner.stop)
    if log_sink:
        runner.sinks.insert(1 + on_screen, log_sink)
        runner.heartbeat = log_sink.touch

    process = None
    if console:
        from streamemo.console.process import ConsoleProcess

        followed = log if log and log != STANDARD_OUTPUT and Path(log).is_file() else None
        process = ConsoleProcess(*console, followed, runner.notify, print_message)
        runner.sinks.insert(1, process)  # so it is closed after the log, and has read it all

    def announce() -> None:
        on_ready()
        if servers and not on_screen:
            print_message(f"listening on {', '.join(servers)}")
        if process:
            process.start()

    try:
        runner.run(announce)
    except BrokenPipeError:
        # `listen call.wav | head` has all that it wants. Anything else has been cut short.
        if has_other_outputs or any(s.kind is not SourceKind.FILE for s in runner.sources):
            raise SinkError(
                "the program that read the events has gone; monitoring has stopped"
            ) from None
    if runner.is_incomplete:
        raise typer.Exit(1)


def post_alerts(
    runner: Runner, common: Webhook | None, rules: RulesFile | None, console_url: str | None
) -> None:
    """Each goes to its rule's webhook and to the `common` one."""
    from streamemo.sinks.webhook import WebhookRouter, WebhookSink

    def webhooks_of(alert: Alert) -> Iterable[Webhook]:
        rule = rules.book.find(alert.rule_name) if rules else None
        return {each.url: each for each in (common, rule and rule.webhook) if each}.values()

    def make_sink(webhook: Webhook) -> WebhookSink:
        def notify(kind: NoticeKind, message: str) -> None:
            runner.notify(kind, message + f" (rule {webhook.rule_name})" * bool(webhook.rule_name))

        return WebhookSink(webhook, notify, runner.is_stopping, console_url)

    runner.sinks.append(WebhookRouter(webhooks_of, make_sink))


def keep_clips(
    runner: Runner,
    folder: Path,
    lifetime_s: float,
    megabytes: float,
    brokers: Sequence[str] | None = None,
) -> None:
    bucket = None
    if brokers:
        from streamemo.clips.bucket import ClipBucket

        bucket = ClipBucket(",".join(brokers))
    sink = ClipSink(ClipFolder(folder), lifetime_s, round(megabytes * 1e6), runner.notify, bucket)
    runner.sinks.append(sink)
    runner.keep_clips = sink.keep


class _DeferredFailures(StderrSink):
    def __init__(self) -> None:
        super().__init__()
        self._held: deque[Event] = deque(maxlen=MOST_LINES)

    def write(self, events: Sequence[Event]) -> None:
        kinds = (
            *INCOMPLETE,
            NoticeKind.NO_AUDIO,
            NoticeKind.WEBHOOK_FAILED,
            NoticeKind.EVENTS_DROPPED,
            NoticeKind.CALL_LIST_ERROR,
            NoticeKind.CLIPS_STOPPED,
            NoticeKind.RULES_ERROR,
            NoticeKind.WORDS_DOWN,
            NoticeKind.WORDS_OFF,
        )
        self._held += [e for e in events if isinstance(e, Notice) and e.kind in kinds]

    def close(self) -> None:
        super().write(self._held)
        super().close()
