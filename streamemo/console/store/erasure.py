"""Remove calls from the database, with their verdicts and notes."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from streamemo.console.store.database import IN_LIST, Database, to_json, where_tags
from streamemo.errors import StoreError
from streamemo.tags import TagFilter


def find_calls(
    db: Database,
    streams: Iterable[str],
    names: Sequence[str],
    tags: TagFilter,
    before: datetime | None,
) -> list[int]:
    """Those with these streams or names, or with these tags, or that were over by that time."""
    tagged, terms = where_tags([tags], "all_terms") if tags else ("FALSE", [])
    rows = db.execute(
        f"""SELECT call FROM streams WHERE id {IN_LIST} OR name {IN_LIST} OR call_name {IN_LIST}
        UNION SELECT id FROM calls WHERE (ended < ? AND NOT is_live) OR {tagged}""",
        [to_json(list(streams)), *[to_json(names)] * 2, before and before.timestamp(), *terms],
    )
    return [call for (call,) in rows]


def clips_of(db: Database, calls: Sequence[int]) -> set[str]:
    query = f"SELECT clip FROM cases WHERE call {IN_LIST} AND clip IS NOT NULL"
    return {clip for (clip,) in db.execute(query, [to_json(calls)])}


def erase_calls(db: Database, calls: Sequence[int]) -> None:
    query = f"INSERT OR IGNORE INTO erased SELECT id FROM streams WHERE call {IN_LIST}"
    db.execute(query, [to_json(calls)])
    delete_calls(db, calls)


def delete_calls(db: Database, calls: Sequence[int]) -> None:
    """The record of who listened stays. It holds nothing of a call but a stream's id."""
    for statement in (
        f'DELETE FROM actions WHERE "case" IN (SELECT id FROM cases WHERE call {IN_LIST})',
        f"DELETE FROM events WHERE stream IN (SELECT id FROM streams WHERE call {IN_LIST})",
        f"DELETE FROM cases WHERE call {IN_LIST}",
        f"DELETE FROM streams WHERE call {IN_LIST}",
        f"DELETE FROM calls WHERE id {IN_LIST}",
    ):
        db.execute(statement, [to_json(calls)])


def scrub(db: Database) -> None:
    """SQLite leaves copies of rows in pages that it has rearranged, and in its write-ahead log."""
    db.executescript("PRAGMA temp_store = FILE; VACUUM")
    if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()["busy"]:
        raise StoreError("the console's database is busy, so erased rows may be left: try again")


def forget_listens(db: Database, before: datetime | None) -> None:
    db.execute("DELETE FROM listens WHERE time < ?", [before and before.timestamp()])
