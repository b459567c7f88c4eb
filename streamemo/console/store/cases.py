"""Cases, and what supervisors do about them. A case is an alert, or a moment with none."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from streamemo.console.store.database import (
    IN_LIST,
    Database,
    terms_of,
    to_json,
    transaction,
    where_tags,
)
from streamemo.console.store.users import User
from streamemo.errors import StreamemoError
from streamemo.tags import TagFilter, Tags

ALERT, MARKED = "alert", "marked"  # the other kinds are those of a `Review`
TAKE, RIGHT, WRONG = "take", "right", "wrong"
LEAD_S = 12.0  # a moment with no alert is played from this long before it
INBOX_S = 86_400.0  # an older alert that nobody has taken is only in the review queue
LONGEST_NOTE = 2000

Scope = Sequence[TagFilter]  # a call must meet them all


class Conflict(StreamemoError):
    """It was not done, because of what somebody else has done."""


class Case(msgspec.Struct):
    id: str
    kind: str
    stream: str
    call: int
    call_name: str
    is_live: bool
    time: float
    start_s: float
    at_s: float
    text: str
    severity: str | None
    tags: dict[str, str]
    clip: str | None
    clip_start_s: float | None
    revision: int
    taker: str | None
    verdict: str | None
    closer: str | None
    closed: float | None
    note: str | None


@dataclass(frozen=True)
class Action:
    id: int
    case: str
    kind: str
    user: str
    time: float
    note: str
    undoer: str | None
    undone: float | None

    def can_be_undone_by(self, user: User) -> bool:
        return not self.undone and (user.is_admin or user.name == self.user)


@dataclass(frozen=True)
class Cases:
    """Those whose own tags are within a scope."""

    db: Database
    scope: Scope

    def get(self, case_id: str) -> Case | None:
        return next(iter(self._select("cases.id = ?", [case_id])), None)

    def of_alert(self, alert_id: str) -> Case | None:
        return next(iter(self._select("alert = ?", [alert_id], "time DESC")), None)

    def of_call(self, call: int) -> list[Case]:
        return self._select("call = ? AND (revision OR NOT is_void)", [call], "time, at_s")

    def waiting(self, most: int) -> list[Case]:
        """The alerts in the inbox that nobody has taken, newest first."""
        return self._select(_WAITING, [ALERT, time.time() - INBOX_S], "time DESC", most)

    def n_waiting(self) -> int:
        return self._count(_WAITING, [ALERT, time.time() - INBOX_S])

    def taken(self, most: int) -> list[Case]:
        return self._select(f"{_OPEN} AND taker IS NOT NULL", [ALERT], "time DESC", most)

    def lately_closed(self, most: int) -> list[Case]:
        since = time.time() - INBOX_S
        return self._select(f"closed > ? AND +kind = '{ALERT}'", [since], "closed DESC", most)

    def n_open(self, kind: str) -> int:
        return self._count(_OPEN, [kind])

    def next_open(self, kind: str, after: Case | None, user: User) -> Case | None:
        """Newest first, while its clip is likeliest to be kept. Others' alerts are left to them."""
        place = [after.time, after.id] if after else [float("inf"), ""]
        condition = f"{_OPEN} AND (time, cases.id) < (?, ?) AND coalesce(taker, ?) = ?"
        parameters = [kind, *place, user.name, user.name]
        return next(iter(self._select(condition, parameters, "time DESC, cases.id DESC", 1)), None)

    def _select(
        self, condition: str, parameters: Sequence[object], order: str = "NULL", most: int = -1
    ) -> list[Case]:
        visible, tags = where_tags(self.scope, "cases.terms")
        rows = self.db.execute(
            f"""SELECT cases.*, calls.name AS call_name, is_live FROM {_JOINED}
            WHERE {condition} AND {visible} ORDER BY {order} LIMIT {most}""",
            [*parameters, *tags],
        )
        return [
            msgspec.convert({**row, "tags": msgspec.json.decode(row["tags"])}, Case, strict=False)
            for row in rows
        ]

    def _count(self, condition: str, parameters: Sequence[object]) -> int:
        visible, tags = where_tags(self.scope)
        query = f"SELECT count(*) FROM cases WHERE {condition}"
        return int(self.db.execute(f"{query} AND {visible}", [*parameters, *tags]).fetchone()[0])


_JOINED = "cases CROSS JOIN calls ON calls.id = cases.call"
_OPEN = "verdict IS NULL AND NOT is_void AND kind = ?"
_WAITING = f"{_OPEN} AND taker IS NULL AND time > ?"


def open_alerts_of(db: Database, streams: Sequence[str]) -> dict[str, str | None]:
    """For each of these that has an alert with no verdict, who has taken the latest."""
    calls = f"SELECT call FROM streams WHERE id {IN_LIST}"
    query = f"SELECT stream, taker FROM cases WHERE call IN ({calls}) AND +verdict IS NULL"
    return dict(db.execute(f"{query} AND kind = ? ORDER BY time", [to_json(streams), ALERT]))


def actions_on(db: Database, cases: Sequence[str]) -> list[Action]:
    """Oldest first."""
    query = f'SELECT * FROM actions WHERE "case" {IN_LIST} ORDER BY id'
    return [Action(*row) for row in db.execute(query, [to_json(cases)])]


def act(db: Database, case: str, revision: int, user: User, kind: str, note: str) -> None:
    """`revision` is that of the case as the user saw it."""
    with transaction(db):
        now = db.execute("SELECT * FROM cases WHERE id = ?", [case]).fetchone()
        if now is None:
            raise Conflict("That call has been erased.")
        if now["verdict"]:
            raise Conflict(f"{now['closer']} has already closed this as {now['verdict']}.")
        if now["revision"] != revision and now["taker"] not in (None, user.name):
            raise Conflict(f"{now['taker']} has just taken this.")
        _record(db, case, user, kind, note)


def mark_missed(db: Database, stream: str, at_s: float, tags: Tags, user: User, note: str) -> None:
    """The monitor was wrong to stay quiet at this moment."""
    case = f"{stream}-{MARKED}-{round(at_s * 1000)}"
    tagged = to_json(tags), terms_of(tags)
    with transaction(db):
        db.execute(
            """INSERT OR IGNORE INTO cases
            (id, kind, stream, call, time, start_s, at_s, text, tags, terms)
            SELECT ?, ?, id, call, ?, ?, ?, '', ?, ? FROM streams WHERE id = ?""",
            [case, MARKED, time.time(), *(max(at_s - LEAD_S, 0), at_s), *tagged, stream],
        )
        _record(db, case, user, WRONG, note)


def undo(db: Database, action: Action, user: User) -> None:
    with transaction(db):
        query = "UPDATE actions SET undoer = ?, undone = ? WHERE id = ? AND undone IS NULL"
        db.execute(query, [user.name, time.time(), action.id])
        _replay(db, action.case)


def add_up_cases(db: Database, call: int) -> None:
    db.execute(
        f"""UPDATE calls
        SET (n_right, n_wrong, n_missed, n_sampled, n_sampled_missed, pick_ups_s) = (
            SELECT count(*) FILTER (WHERE kind = '{ALERT}' AND verdict = '{RIGHT}'),
                count(*) FILTER (WHERE kind = '{ALERT}' AND verdict = '{WRONG}'),
                count(*) FILTER (WHERE kind != '{ALERT}' AND verdict = '{WRONG}') > 0,
                count(verdict) FILTER (WHERE kind = 'sample') > 0,
                count(*) FILTER (WHERE kind = 'sample' AND verdict = '{WRONG}') > 0,
                group_concat(CAST(max(first_taken - time, 0) + 0.5 AS INTEGER))
            FROM cases WHERE call = ?1 AND NOT is_void)
        WHERE id = ?1""",
        [call],
    )


def _record(db: Database, case: str, user: User, kind: str, note: str) -> None:
    db.execute(
        'INSERT INTO actions ("case", kind, user, time, note) VALUES (?, ?, ?, ?, ?)',
        [case, kind, user.name, time.time(), note],
    )
    _replay(db, case)


def _replay(db: Database, case: str) -> None:
    """A case is what those of its actions that stand have made it."""
    standing = [action for action in actions_on(db, [case]) if not action.undone]
    takes = [action for action in standing if action.kind == TAKE]
    close = next((action for action in reversed(standing) if action.kind != TAKE), None)
    changed = db.execute(
        """UPDATE cases SET revision = revision + 1, taker = ?, first_taken = ?,
        verdict = ?, closer = ?, closed = ?, note = ? WHERE id = ? RETURNING call""",
        [
            *((takes[-1].user, takes[0].time) if takes else [None] * 2),
            *((close.kind, close.user, close.time, close.note) if close else [None] * 4),
            case,
        ],
    )
    for (call,) in changed.fetchall():
        add_up_cases(db, call)
