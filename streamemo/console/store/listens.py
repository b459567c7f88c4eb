"""Who listened to what, and the record of all that people have done."""

import sqlite3
import time
from collections.abc import Sequence

from streamemo.console.store.cases import Scope
from streamemo.console.store.database import IN_LIST, Database, to_json, where_tags

RECORDING, TRANSCRIPT = "recording", "transcript"
SAME_LISTEN_S = 60.0  # a browser fetches one sound in several requests
SAME_READING_S = 3600.0  # an open page renews itself

_ACTIVITY = """
WITH activity AS (
    SELECT time, user, stream, 'listen' AS verb, audio AS object, '' AS note,
        NULL AS own_terms FROM listens
    UNION ALL SELECT actions.time, user, stream, actions.kind, cases.kind, actions.note, terms
        FROM actions JOIN cases ON cases.id = "case"
    UNION ALL SELECT undone, undoer, stream, 'undo', user, '', terms
        FROM actions JOIN cases ON cases.id = "case" WHERE undone
)
SELECT activity.*, calls.name AS call_name FROM activity
LEFT JOIN streams ON streams.id = activity.stream LEFT JOIN calls ON calls.id = call
"""


def record_listen(
    db: Database, stream: str, audio: str, user: str, same_s: float = SAME_LISTEN_S
) -> None:
    db.execute(
        """INSERT INTO listens (stream, audio, user, time) SELECT ?1, ?2, ?3, ?4 WHERE NOT EXISTS (
        SELECT 1 FROM listens WHERE stream = ?1 AND audio = ?2 AND user = ?3 AND time > ?4 - ?5)""",
        [stream, audio, user, time.time(), same_s],
    )


def record_reading(db: Database, stream: str, user: str) -> None:
    record_listen(db, stream, TRANSCRIPT, user, SAME_READING_S)


def listens_to(db: Database, streams: Sequence[str]) -> list[sqlite3.Row]:
    query = f"SELECT * FROM listens WHERE stream {IN_LIST} ORDER BY id"
    return db.execute(query, [to_json(streams)]).fetchall()


def activity(db: Database, scope: Scope, before: float, most: int) -> list[sqlite3.Row]:
    """Newest first."""
    visible, tags = where_tags(scope, "coalesce(own_terms, terms)")
    query = f"{_ACTIVITY} WHERE time < ? AND {visible} ORDER BY time DESC LIMIT {most}"
    return db.execute(query, [before, *tags]).fetchall()
