"""Serve Prometheus metrics at /metrics and a health check at /health. No call id appears."""

import socket
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from streamemo.errors import import_extra
from streamemo.events import Event, Notice, StreamEnd, Utterance
from streamemo.runner.runner import Runner
from streamemo.sources.endpoint import Endpoint

STALLED_S = 5.0


class MetricsSink:
    def __init__(self, address: str, runner: Runner) -> None:
        self._prometheus = import_extra("prometheus_client", "metrics", "--metrics")
        self._families = import_extra("prometheus_client.core", "metrics", "--metrics")
        self._runner = runner
        self._events: Counter[str] = Counter()
        self._emotions: Counter[str] = Counter()
        self._notices: Counter[str] = Counter()
        self._unanalysed_s = 0.0
        answer = self._answer

        class Handler(BaseHTTPRequestHandler):
            timeout = 5

            def do_GET(self) -> None:
                status, body = answer(self.path.partition("?")[0])
                self.send_response(status)
                self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, format: str, *args: Any) -> None:
                """Scrapes are not news."""

        endpoint = Endpoint.parse(address)
        self._server = ThreadingHTTPServer(("", 0), Handler, bind_and_activate=False)
        self._server.socket.close()
        self._server.socket = endpoint.bind(endpoint.ports[0], socket.SOCK_STREAM)
        threading.Thread(target=self._server.serve_forever, args=(0.2,), daemon=True).start()

    def write(self, events: Sequence[Event]) -> None:
        self._events.update(event.type for event in events)
        self._emotions.update(event.emotion for event in events if isinstance(event, Utterance))
        self._notices.update(event.kind for event in events if isinstance(event, Notice))
        self._unanalysed_s += sum(
            e.unanalysed_time or 0 for e in events if isinstance(e, StreamEnd)
        )

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def collect(self) -> Iterator[Any]:
        gauge, counter = self._families.GaugeMetricFamily, self._families.CounterMetricFamily
        runner = self._runner
        drops = sum(getattr(source, "kernel_drops", 0) for source in runner.sources)
        yield gauge("streamemo_streams", "Open streams", len(runner.router.opened))
        yield gauge("streamemo_shed_streams", "Streams shed", sum(x.n_shed for x in runner.lanes))
        yield gauge(
            "streamemo_waiting_streams", "Streams past the limit", len(runner.router.waiting)
        )
        yield counter("streamemo_unanalysed_seconds", "Of ended streams", self._unanalysed_s)
        yield gauge(
            "streamemo_lag_seconds", "Delay of analysis", max(x.lag_s for x in runner.lanes)
        )
        yield counter("streamemo_lost_packets", "Packets missed", runner.router.n_lost_packets)
        yield counter("streamemo_kernel_drops", "Packets that the kernel dropped", drops)
        yield counter("streamemo_alerts", "Alerts raised", self._events["alert"])
        for name, label, counts in (
            ("events", "type", self._events),
            ("utterances", "emotion", self._emotions),
            ("notices", "kind", self._notices),
        ):
            family = counter(f"streamemo_{name}", f"{name.title()} by {label}", labels=[label])
            for value, number in list(counts.items()):
                family.add_metric([value], number)
            yield family

    def _answer(self, path: str) -> tuple[HTTPStatus, bytes]:
        if path in ("/metrics", "/"):
            return HTTPStatus.OK, self._prometheus.generate_latest(self)
        if path not in ("/health", "/healthz"):
            return HTTPStatus.NOT_FOUND, b"use /metrics or /health\n"
        lanes = self._runner.lanes
        if any(time.monotonic() - lane.stepped_s > STALLED_S for lane in lanes):
            return HTTPStatus.SERVICE_UNAVAILABLE, b"stalled\n"
        if any(not source.recorded for source in self._runner.failed_sources):
            return HTTPStatus.SERVICE_UNAVAILABLE, b"a source has failed\n"
        is_full = any(getattr(source, "is_full", False) for source in self._runner.sources)
        if is_full or self._runner.router.waiting or any(lane.n_shed for lane in lanes):
            return HTTPStatus.SERVICE_UNAVAILABLE, b"overloaded\n"
        return HTTPStatus.OK, b"ok\n"
