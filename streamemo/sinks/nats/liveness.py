"""Notice nodes that have died. No I/O."""

import contextlib
from dataclasses import dataclass
from datetime import UTC, datetime

from msgspec.structs import replace

from streamemo.events import Notice, parse_event

LOST_AFTER_S = 10.0
NODE_LOST, NODE_BACK = "node_lost", "node_back"


@dataclass
class _Run:
    node: str = ""
    heard_s: float = 0.0
    n_open: int = 0
    beating: bool = False
    lost: bool = False


class Liveness:
    """A run is lost if it falls silent with streams open, or without saying that it is leaving."""

    def __init__(self) -> None:
        self._runs: dict[str, _Run] = {}

    def event(self, run_id: str, line: bytes, now_s: float) -> None:
        run = self._runs.get(run_id) or self._runs.setdefault(run_id, _Run())
        run.heard_s = now_s
        if line.startswith(b'{"type":"stream_'):  # parsing every event would halve the speed
            with contextlib.suppress(ValueError):
                event = parse_event(line)
                run.node = event.node or run.node
                run.n_open = max(run.n_open + (1 if event.type == "stream_start" else -1), 0)

    def heartbeat(self, run_id: str, node: str, now_s: float) -> None:
        """An empty name says that the run is leaving."""
        run = self._runs.setdefault(run_id, _Run())
        run.node, run.beating, run.heard_s = node or run.node, bool(node), now_s

    def reconnected(self, now_s: float) -> None:
        """While the server was away, silence meant nothing."""
        for run in self._runs.values():
            if not run.lost:
                run.heard_s = now_s

    def changes(self, now_s: float) -> list[bytes]:
        """Notices, as lines of a log."""
        notices = []
        for run_id, run in self._runs.items():
            lost = now_s - run.heard_s > LOST_AFTER_S and (run.beating or run.n_open > 0)
            if lost != run.lost:
                run.lost = lost
                kind, news = (NODE_LOST, "has fallen silent") if lost else (NODE_BACK, "is back")
                notice = Notice(
                    kind=kind, message=f"node {run.node} {news}", time=datetime.now(UTC)
                )
                notices.append(replace(notice, node=run.node, id=f"{run_id}-{kind}"))
        return [notice.to_json() for notice in notices]
