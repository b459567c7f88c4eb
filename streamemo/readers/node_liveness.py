"""Notice nodes that have died. No I/O."""

import contextlib
from dataclasses import dataclass
from datetime import UTC, datetime

from streamemo.events import Notice, NoticeKind, parse_event
from streamemo.status import LOST_AFTER_S


@dataclass
class _Run:
    node: str = ""
    heard_s: float = 0.0
    later_runs: int = 0  # the place, among all runs, of the first to begin after it was last heard
    n_open: int = 0
    beating: bool = False
    lost: bool = False
    replaced: bool = False


class Liveness:
    """A run is lost if it falls silent with streams open, or without saying that it is leaving.

    Its node is back when the run is heard again, or when a later run has the same name.
    """

    def __init__(self) -> None:
        self._runs: dict[str, _Run] = {}

    def event(self, run_id: str, line: bytes, now_s: float) -> None:
        run = self._runs.get(run_id) or self._runs.setdefault(run_id, _Run())
        run.heard_s, run.later_runs = now_s, len(self._runs)
        if line.startswith(b'{"type":"stream_'):  # parsing every event would halve the speed
            with contextlib.suppress(ValueError):
                event = parse_event(line)
                run.node = event.node or run.node
                run.n_open = max(run.n_open + (1 if event.type == "stream_start" else -1), 0)

    def heartbeat(self, run_id: str, node: str, now_s: float) -> None:
        """An empty name says that the run is leaving."""
        run = self._runs.setdefault(run_id, _Run())
        run.node, run.beating, run.heard_s = node or run.node, bool(node), now_s
        run.later_runs = len(self._runs)

    def reconnected(self, now_s: float) -> None:
        """While the server was away, silence meant nothing."""
        for run in self._runs.values():
            if not run.lost:
                run.heard_s = now_s

    def changes(self, now_s: float) -> list[bytes]:
        """Notices, as lines of a log."""
        notices = []
        newest = {run.node: place for place, run in enumerate(self._runs.values())}
        for run_id, run in self._runs.items():
            lost = now_s - run.heard_s > LOST_AFTER_S and (run.beating or run.n_open > 0)
            replaced = lost and newest[run.node] >= run.later_runs
            if lost and not run.lost:
                notices.append(_notice(run_id, run, NoticeKind.NODE_LOST, "has fallen silent"))
            if replaced and not run.replaced:
                notices.append(_notice(run_id, run, NoticeKind.NODE_BACK, "has been restarted"))
            elif run.lost and not (lost or run.replaced):
                notices.append(_notice(run_id, run, NoticeKind.NODE_BACK, "is back"))
            run.lost, run.replaced = lost, replaced
        return notices


def _notice(run_id: str, run: _Run, kind: NoticeKind, news: str) -> bytes:
    message, now = f"node {run.node} {news}", datetime.now(UTC)
    return Notice(
        kind=kind, message=message, time=now, node=run.node, id=f"{run_id}-{kind}"
    ).to_json()
