"""What every page shows of the present, and the stream of server-sent events that renews it."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cached_property

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.responses import HTMLResponse, Response, StreamingResponse

from streamemo.console.floor import FloorRow, State, rows_within
from streamemo.console.store import database, history
from streamemo.console.store.cases import Case
from streamemo.console.visit import CHOICES, Visit
from streamemo.status import HEARTBEAT_S, LOST_AFTER_S
from streamemo.tags import describe_tags
from streamemo.text import printable

MOST_ANNOUNCED = 5
MOST_CHOICES = 200
SHORTEST_GAP_S = 0.1  # between two messages to one browser


@dataclass
class Present:
    """As one user may see it."""

    visit: Visit

    def __post_init__(self) -> None:
        console, scope = self.visit.console, self.visit.scope
        self.picture = console.picture
        self.n_changes = self.picture.n_changes + console.n_actions
        self.rows = rows_within(scope, self.picture.rows)
        self.blind_spots = list(self.picture.blind_spots)
        if time.monotonic() - self.picture.time_s > LOST_AFTER_S:
            self.blind_spots.insert(0, "The console has stalled, so this is out of date.")
        states = Counter(row.state for row in self.rows)
        self.n_live = len(self.rows) - states[State.LOST]
        self.n_alerting, self.n_rising = states[State.ALERT], states[State.RISING]
        self.n_unanalysed = states[State.UNANALYSED] + states[State.LOST]
        self.n_waiting = self.visit.cases.n_waiting()

    @cached_property
    def waiting(self) -> list[Case]:
        return self.visit.cases.waiting(MOST_ANNOUNCED) if self.n_waiting else []

    @property
    def matches_nothing(self) -> bool:
        """Whether there have been calls, but never one in its scope, which may be mistyped."""
        db, scope = self.visit.db, self.visit.scope
        is_in_doubt = any(scope) and not self.rows and history.days_held(db, [])
        return bool(is_in_doubt and not history.days_held(db, scope))

    def live_choices(self) -> dict[str, list[str]]:
        rows = rows_within([self.visit.user.only], self.picture.rows)
        return {key: _some({getattr(row, key) for row in rows}) for key in CHOICES}

    def choices(self) -> dict[str, list[str]]:
        """The teams and queues that the user can pick from."""
        visit, yesterday = self.visit, date.today() - timedelta(1)
        groups = history.groups_since(visit.db, [visit.user.only], yesterday)
        return {
            key: _some({g[key] for g in groups} | {visit.chosen.get(key, "")}) for key in CHOICES
        }


def page(visit: Visit, template: str, status: int = 200, **values: object) -> HTMLResponse:
    return visit.html(template, status, present=Present(visit), **values)


def stream(visit: Visit) -> Response:
    headers = {"X-Accel-Buffering": "no"}  # or nginx would hold the messages back
    return StreamingResponse(_messages(visit), media_type="text/event-stream", headers=headers)


async def _messages(first: Visit) -> AsyncIterator[bytes]:
    """Nothing is queued for a browser. One that stalls gets the latest picture when it reads on."""
    console, sent = first.console, dict[str, FloorRow]()
    with database.connect(console.settings.store) as db:
        while not console.is_closing:
            changed = console.changed
            # A new visit each time, so that a user who has been removed is cut off at once.
            if not (message := await run_in_threadpool(_message, replace(first, db=db), sent)):
                return
            yield b"retry: 1000\ndata: %b\n\n" % msgspec.json.encode(message)
            await asyncio.sleep(SHORTEST_GAP_S)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), HEARTBEAT_S)


def _message(visit: Visit, sent: dict[str, FloorRow]) -> dict[str, object] | None:
    """Of the floor's rows, it has only those that differ from what was `sent`."""
    if not visit.signed_in:
        return None
    present = Present(visit)
    message: dict[str, object] = {
        "now": time.time(),
        "changes": present.n_changes,
        "status": visit.render("status.html", present=present),
        "blind": bool(present.blind_spots),
        "waiting": present.n_waiting,
        "alerts": [_announcement(visit, case) for case in present.waiting],
        "choices": present.live_choices(),
    }
    if "floor" in visit.request.query_params:
        message["summary"] = visit.render("floor_summary.html", present=present)
        message["order"] = [row.stream for row in present.rows]
        message["rows"] = {
            r.stream: str(r.html) for r in present.rows if sent.get(r.stream) is not r
        }
        sent.clear()
        sent.update((row.stream, row) for row in present.rows)
    return message


def _announcement(visit: Visit, case: Case) -> dict[str, object]:
    return {
        "id": case.id,
        "time": case.time,
        "title": printable(f"Alert: {describe_tags(case.tags, 3) or case.call_name}"),
        "text": printable(case.text),
        "url": visit.link(f"/calls/{case.stream}"),
    }


def _some(values: set[str]) -> list[str]:
    return sorted(values - {""}, key=str.casefold)[:MOST_CHOICES]
