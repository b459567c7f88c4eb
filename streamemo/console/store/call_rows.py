"""Keep the rows of calls and their cases in step with their streams, by the report's own fold."""

from collections.abc import Iterator, Sequence

from streamemo.calls.call_record import MOST_CANDIDATES, CallRecord
from streamemo.calls.summary import Summary, summarise
from streamemo.calls.totals import DAY, HOUR, group_of, total
from streamemo.console.store.cases import ALERT, LEAD_S, add_up_cases
from streamemo.console.store.database import IN_LIST, Database, terms_of, to_json
from streamemo.console.store.streams import Fold, fold_streams
from streamemo.console.store.verdicts import Setting
from streamemo.events import Event
from streamemo.views.report.csv_file import call_cells

GROUPINGS = (DAY, HOUR, "queue", "team")

# These streams, those that may be of the same calls, and earlier analyses of the same recordings.
_RELATED = f"""
WITH changed AS (SELECT * FROM streams WHERE id {IN_LIST}),
near AS (
    SELECT id, call FROM changed
    UNION SELECT s.id, s.call FROM changed c JOIN streams s ON s.file = c.file
    UNION SELECT s.id, s.call FROM changed c JOIN streams s ON s.rowid IN (
        SELECT rowid FROM streams WHERE name = c.continues AND first_time <= c.first_time
        AND node = c.node ORDER BY first_time DESC LIMIT 1)
    UNION SELECT s.id, s.call FROM changed c JOIN streams s ON s.rowid IN (
        SELECT rowid FROM streams WHERE call_name = c.call_name AND first_time <= c.first_time
        ORDER BY first_time DESC LIMIT {2 * MOST_CANDIDATES})
    UNION SELECT s.id, s.call FROM changed c JOIN streams s ON s.rowid IN (
        SELECT rowid FROM streams WHERE call_name = c.call_name AND first_time > c.first_time
        ORDER BY first_time LIMIT {MOST_CANDIDATES})
)
SELECT id, call, is_open, file FROM streams
WHERE rowid IN (
    SELECT rowid FROM streams WHERE id IN (SELECT id FROM near)
    UNION SELECT rowid FROM streams WHERE call IN (SELECT call FROM near))
"""


def refold(db: Database, changed: Sequence[str]) -> None:
    """Call it within a transaction."""
    if not changed:
        return
    rows = {row["id"]: row for row in db.execute(_RELATED, [to_json(changed)])}
    db.execute(f"DELETE FROM calls WHERE id {IN_LIST}", [to_json([r[1] for r in rows.values()])])
    fold = fold_streams(db, rows, skim=True)
    calls: dict[object, int] = {}  # by each stream's record, and by its recording
    alerted, judged = set[int](), set[int]()
    for summary in summarise(fold.table.calls()):
        ids = [fold.ids[stream] for stream in summary.call.streams]
        call = _insert_call(db, summary, ids[0], is_live=any(rows[i]["is_open"] for i in ids))
        calls |= dict.fromkeys([*summary.call.streams, *(rows[i]["file"] for i in ids)], call)
        db.executemany(_UPSERT_CASE, _cases(summary.call, call, fold))
        alerted |= {call} if summary.n_alerts else set()
    for stream, record in fold.records.items():
        # A verdict on an analysis that has been replaced stays with the recording.
        call = calls.get(record) or calls[rows[stream]["file"]]
        setting = (found := Setting.of(record)) and to_json(found)
        db.execute("UPDATE streams SET call = ?, setting = ? WHERE id = ?", [call, setting, stream])
        cases = db.execute(
            f"""UPDATE cases SET call = ?2, is_void = ?3 OR (?4 AND kind != '{ALERT}')
            WHERE id > ?1 || '-' AND id < ?1 || '.' RETURNING revision""",
            [stream, call, record.is_replaced, call in alerted],
        )
        judged |= {call for (revision,) in cases.fetchall() if revision}
    for call in judged:
        add_up_cases(db, call)


def _insert_call(db: Database, summary: Summary, first: str, is_live: bool) -> int:
    call, totals = summary.call, total([summary])
    began_s = summary.began.timestamp() if summary.began else 0.0
    row = {
        "stream": first,
        "name": call.name,
        "began": began_s,
        "ended": began_s + summary.duration_s,
        "is_listed": not call.is_left_out or bool(call.streams[0].recording),
        "is_live": is_live,
        "outcome": summary.outcome.value,
        "tags": to_json(summary.tags),
        "cells": to_json(call_cells(summary, None)),
        "terms": terms_of(summary.tags, {"": call.name}),
        "all_terms": terms_of(*call.tag_versions),
        **{key: group_of(summary, key) for key in GROUPINGS},
        "n_analysed": totals.n_analysed or is_live,
        "n_incomplete": bool(summary.unanalysed_s) if is_live else totals.n_incomplete,
        "n_alerted": totals.n_alerted,
        "n_alerts": totals.n_alerts,
        "duration_s": totals.duration_s,
        "unanalysed_s": totals.unanalysed_s,
    }
    insert = f"INSERT INTO calls ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
    return int(db.execute(insert, list(row.values())).lastrowid or 0)


_UPSERT_CASE = """
INSERT INTO cases
    (id, kind, alert, stream, call, time, start_s, at_s, text, severity, tags, terms,
    clip, clip_start_s)
VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT DO UPDATE SET tags = excluded.tags, terms = excluded.terms
"""


def _cases(call: CallRecord, call_id: int, fold: Fold) -> Iterator[tuple[object, ...]]:
    """A case's id begins with its stream's."""
    for record in call.streams:
        stream = fold.ids[record]
        for alert in record.alerts:
            tags = record.tags_at(alert) or call.tags
            yield (
                *(f"{stream}-{round(alert.at * 1000)}", ALERT, alert.id, stream, call_id),
                *(_time_s(alert), alert.episode_start, alert.at, alert.text_with_rule),
                alert.severity,
                *(to_json(tags), terms_of(tags), alert.clip, alert.clip_start),
            )
        if (end := record.end) and (review := end.review):
            tags = record.tags or call.tags
            yield (
                *(f"{stream}-review", str(review.kind), None, stream, call_id),
                *(_time_s(end), max(review.at - LEAD_S, 0), review.at),
                f"no alert; the score peaked at {review.score:.2f}",
                None,
                *(to_json(tags), terms_of(tags), review.clip, review.clip_start),
            )


def _time_s(event: Event) -> float:
    return event.time.timestamp() if event.time else 0.0
