"""What the verdicts can teach: labelled clips, and how the alerts of one setting were judged."""

from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from streamemo.calls.stream_record import StreamRecord
from streamemo.clips.names import has_expired
from streamemo.console.store.cases import ALERT, MARKED, RIGHT, WRONG
from streamemo.console.store.database import Database, to_json, transaction
from streamemo.console.store.streams import read_lines
from streamemo.events import ANGER, Alert, Cue, StreamStart, Utterance, parse_events

# With fewer, a command would only say that it cannot tell.
ENOUGH_TO_TUNE, ENOUGH_ANGRY, ENOUGH_CALM = 30, 20, 20


class Setting(msgspec.Struct, frozen=True, array_like=True):
    """What a stream's scores mean. Those of different settings cannot be compared."""

    model: str
    rule_name: str | None
    sensitivity: float
    emotions: tuple[str, ...]

    @staticmethod
    def of(stream: StreamRecord) -> Setting | None:
        """A stream's rule may change, so it is that of its last alert, or else of its end."""
        if not (isinstance(start := stream.first, StreamStart) and start.analysed):
            return None
        ruled = stream.alerts[-1] if stream.alerts else stream.end or start
        emotions = start.alert_emotions or (ANGER,)
        return Setting(start.model, ruled.rule_name, ruled.sensitivity or 1.0, emotions)


@dataclass(frozen=True)
class JudgedClip:
    name: str
    is_angry: bool
    caller: str
    call: str


@dataclass(frozen=True)
class JudgedAlerts:
    setting: Setting
    hours: float  # that were analysed with it
    alerts: list[tuple[float, str | None]]  # each one's highest score, and any verdict
    n_quiet_calls: int
    n_sampled: int  # of those, and judged
    n_sampled_missed: int


def judged_clips(db: Database) -> list[JudgedClip]:
    """Those about anger that have not expired. Marking a call as missed judges its clip too.

    A verdict of anger that may rest on the caller's words says nothing of their tone.
    """
    rows = db.execute(
        f"""SELECT clip, kind, cases.stream, at_s, calls.name, n_missed, verdict,
            coalesce(cases.tags ->> 'customer', cases.tags ->> 'from', calls.stream) AS caller
        FROM cases JOIN calls ON calls.id = cases.call JOIN streams ON streams.id = cases.stream
        WHERE cases.call IN (SELECT call FROM cases WHERE closed IS NOT NULL)
            AND clip IS NOT NULL AND kind != '{MARKED}' AND NOT is_void AND setting ->> 3 = ?
        ORDER BY time""",
        [to_json([ANGER])],
    )
    clips = []
    for clip, kind, stream, at_s, call, n_missed, verdict, caller in rows.fetchall():
        verdict = WRONG if kind != ALERT and n_missed else verdict
        is_angry = (kind == ALERT) == (verdict == RIGHT)
        if verdict and not has_expired(clip) and not (is_angry and _by_words(db, stream, at_s)):
            clips.append(JudgedClip(clip, is_angry, caller, call))
    return clips


def n_judged_alerts(db: Database) -> int:
    query = f"SELECT count(*) FROM cases WHERE closed IS NOT NULL AND +kind = '{ALERT}'"
    return int(db.execute(query).fetchone()[0])


def latest_judged_setting(db: Database) -> Setting | None:
    row = db.execute(
        """SELECT setting FROM cases JOIN streams ON streams.id = stream
        WHERE closed IS NOT NULL AND setting IS NOT NULL ORDER BY closed DESC"""
    ).fetchone()
    return msgspec.json.decode(row[0], type=Setting) if row else None


def judged_alerts(db: Database, rule_name: str | None) -> JudgedAlerts | None:
    """Of the setting of the latest judged alert of this rule or, with None, of no rule."""
    latest = db.execute(
        f"""SELECT setting FROM cases JOIN streams ON streams.id = stream
        WHERE kind = '{ALERT}' AND verdict IS NOT NULL AND NOT is_void AND setting IS NOT NULL
        AND setting ->> 1 IS ? ORDER BY time DESC""",
        [rule_name],
    ).fetchone()
    if latest is None:
        return None
    totals = db.execute(
        """SELECT total(duration_s - unanalysed_s) / 3600, sum(n_analysed - n_alerted),
            sum(n_sampled), sum(n_sampled_missed)
        FROM calls WHERE id IN (SELECT call FROM streams WHERE setting = ?)""",
        latest,
    ).fetchone()
    alerts = db.execute(
        f"""SELECT stream, at_s, lead(start_s, 1, 1e11) OVER (PARTITION BY stream ORDER BY at_s),
            verdict FROM cases JOIN streams ON streams.id = stream
        WHERE kind = '{ALERT}' AND NOT is_void AND setting = ?""",
        latest,
    )
    found = [(_peak(db, *span), verdict) for *span, verdict in alerts.fetchall()]
    peaks = [(peak, verdict) for peak, verdict in found if peak]
    return JudgedAlerts(msgspec.json.decode(latest[0], type=Setting), totals[0], peaks, *totals[1:])


def remember_clip_places(db: Database, places: Iterable[str]) -> None:
    with transaction(db):
        db.executemany("INSERT OR IGNORE INTO clip_places VALUES (?)", [[each] for each in places])


def clip_places(db: Database) -> list[str]:
    return [place for (place,) in db.execute("SELECT place FROM clip_places")]


def _by_words(db: Database, stream: str, at_s: float) -> bool:
    """Whether a stream had cues, and no alert at that time by tone alone."""
    events = parse_events(read_lines(db, stream), skim=True)
    is_heard = any(isinstance(e, Alert) and e.at == at_s and not e.cues for e in events)
    return not is_heard and any(isinstance(event, Cue) for event in events)


def _peak(db: Database, stream: str, from_s: float, to_s: float) -> float | None:
    """None if cues had a part in the alert, since a sensitivity does not change what they weigh."""
    events = parse_events(read_lines(db, stream), skim=True)
    if any(isinstance(event, Alert) and event.at == from_s and event.cues for event in events):
        return None
    to_s = min([to_s, *(e.at for e in events if isinstance(e, Cue) and e.at > from_s)])
    scores = (e.score or 0 for e in events if isinstance(e, Utterance) and from_s <= e.end <= to_s)
    return max([1.0, *scores])
