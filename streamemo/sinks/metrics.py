"""Serve Prometheus metrics at /metrics and a health check at /health. No call id appears."""

import socket
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from streamemo.errors import import_extra
from streamemo.events import Cue, Event, Notice, StreamEnd, Utterance
from streamemo.sources.endpoint import Endpoint
from streamemo.status import Status

REQUEST_S = 5.0


class MetricsSink:
    def __init__(self, address: str, status: Callable[[], Status]) -> None:
        prometheus = import_extra("prometheus_client", "metrics", "--metrics")
        self._families, self._status = prometheus.metrics_core, status
        self._events: Counter[str] = Counter()
        self._emotions: Counter[str] = Counter()
        self._notices: Counter[str] = Counter()
        self._cues: Counter[str] = Counter()
        self._unanalysed_s = 0.0
        registry = prometheus.CollectorRegistry()
        registry.register(self)
        endpoint = Endpoint.parse(address)
        endpoint.bind(endpoint.ports[0], socket.SOCK_STREAM).close()  # a failure names its fix
        self._server, _ = prometheus.start_http_server(endpoint.ports[0], endpoint.host, registry)
        self._server.socket.listen(socket.SOMAXCONN)
        self._serve_metrics: WSGIApplication = self._server.get_app()
        self._server.set_app(self._serve)
        # A client that never finishes its request must neither keep a thread nor make a traceback.
        self._server.RequestHandlerClass.timeout = REQUEST_S
        self._server.handle_error = lambda *_: None

    def write(self, events: Sequence[Event]) -> None:
        self._events.update(event.type for event in events)
        self._emotions.update(event.emotion for event in events if isinstance(event, Utterance))
        self._notices.update(event.kind for event in events if isinstance(event, Notice))
        self._cues.update(event.kind for event in events if isinstance(event, Cue))
        self._unanalysed_s += sum(
            e.unanalysed_time or 0 for e in events if isinstance(e, StreamEnd)
        )

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def collect(self) -> Iterator[Any]:
        gauge, counter = self._families.GaugeMetricFamily, self._families.CounterMetricFamily
        now = self._status()
        yield gauge("streamemo_streams", "Open streams", now.n_streams)
        yield gauge("streamemo_shed_streams", "Streams shed", now.n_shed)
        yield gauge("streamemo_waiting_streams", "Streams past the limit", now.n_waiting)
        yield counter("streamemo_unanalysed_seconds", "Of ended streams", self._unanalysed_s)
        yield counter("streamemo_untranscribed_seconds", "Speech skipped", now.untranscribed_s)
        yield gauge("streamemo_lag_seconds", "Delay of analysis", now.lag_s)
        yield counter("streamemo_lost_packets", "Packets missed", now.n_lost_packets)
        yield counter("streamemo_kernel_drops", "Packets the kernel dropped", now.n_kernel_drops)
        yield counter("streamemo_alerts", "Alerts raised", self._events["alert"])
        for name, label, counts in (
            ("events", "type", self._events),
            ("utterances", "emotion", self._emotions),
            ("notices", "kind", self._notices),
            ("cues", "kind", self._cues),
        ):
            family = counter(f"streamemo_{name}", f"{name.title()} by {label}", labels=[label])
            for value, number in list(counts.items()):
                family.add_metric([value], number)
            yield family

    def _serve(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if (path := environ["PATH_INFO"]) in ("/metrics", "/"):
            return self._serve_metrics(environ, start_response)
        if path not in ("/health", "/healthz"):
            status, text = "404 Not Found", "use /metrics or /health"
        elif problem := self._status().problem:
            status, text = "503 Service Unavailable", problem
        else:
            status, text = "200 OK", "ok"
        start_response(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode()]
