import json
import sqlite3
import tempfile
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamemo import parse_event
from streamemo.console.store import cases, database, erasure
from streamemo.console.store.history import History
from streamemo.console.store.index import Indexer, clear_index
from streamemo.console.store.users import OPERATOR, User
from streamemo.errors import StoreError
from streamemo.tags import TagFilter
from tests.helpers import report_rows, write_log
from tests.logs import NOON, call_events


@pytest.fixture
def db(store):
    with database.connect(store) as connection:
        yield connection


def index(db, events):
    indexer = Indexer(db)
    for line in (json.dumps(event).encode() for event in events):
        indexer.add(line, parse_event(line))
    indexer.flush([], is_up_to_date=True)


def history(db, *tags, **search):
    return History(db, [TagFilter.parse(tags)], date.min, date.max, **search)


def exported(db):
    return sorted(history(db).to_csv().decode("utf-8-sig").splitlines()[1:])


def case_of(db, name):
    query = "SELECT cases.id FROM cases JOIN calls ON calls.id = call WHERE name = ?"
    return db.execute(query, [name]).fetchone()[0]


@st.composite
def mixed_calls(draw):
    """Streams that share ids, with holds, agents' sides and missing starts, in order of time."""
    events = []
    for number in range(draw(st.integers(1, 6))):
        role = draw(st.sampled_from(["caller", "caller", "agent"]))
        stream = call_events(
            draw(st.sampled_from("ab")),
            "" if role == "agent" else draw(st.sampled_from(["", "==", "AA!", "A!=.=A!"])),
            time=NOON + timedelta(seconds=draw(st.sampled_from([0, 20, 70, 5000])) + number / 10),
            tags={"team": draw(st.sampled_from(["red", "blue"]))},
            reason=draw(st.sampled_from(["hangup", "idle", "shutdown", None])),
            start={"analysed": role == "caller"},
            stream=f"s#{number}",
            role=role,
        )
        events += stream[draw(st.sampled_from([0, 0, 0, 1])) :]
    return sorted(events, key=lambda event: event["time"])


@settings(max_examples=80)
@given(mixed_calls(), st.lists(st.tuples(st.integers(1, 9), st.integers(0, 9)), max_size=9))
def test_the_history_is_the_report_however_events_arrive_or_repeat(events, batches):
    with tempfile.TemporaryDirectory() as folder:
        database.prepare(path := Path(folder, "db"), create=True)
        with database.connect(path) as db:
            n_read = 0
            for n_new, n_repeated in [*batches, (len(events), 0)]:
                index(db, events[max(n_read - n_repeated, 0) : n_read + n_new])
                n_read += n_new
            ours = [line.split(",")[:14] for line in exported(db)]
            n_cases = db.execute("SELECT count(*) FROM cases JOIN calls ON calls.id = call")
            assert n_cases.fetchone()[0] == sum(event["type"] == "alert" for event in events)
        theirs = report_rows(write_log(Path(folder, "log"), events)) if ours else []
        assert sorted(ours) == sorted(list(row.values())[:14] for row in theirs)
        assert ours or not any(event["role"] == "caller" for event in events)


def test_verdicts_survive_a_rebuild_even_once_their_log_has_gone(db):
    judged, other = call_events("judged", "AA!="), call_events("other", "A!")
    index(db, judged + other)
    cases.act(db, case_of(db, "judged"), 0, OPERATOR, cases.RIGHT, "a note")
    before = exported(db)
    clear_index(db)
    assert exported(db) == before[:1]
    index(db, judged + other)
    assert exported(db) == before
    assert before[0].endswith(",1,0,0,,operator,a note")


def test_a_verdict_stays_with_a_recording_that_is_analysed_again(db):
    file = {"file": {"url": "file:///a.wav", "digest": "d", "stream": 1}}
    index(db, call_events("a.wav", "AA!=.A!", start=file))
    cases.act(db, case_of(db, "a.wav"), 0, OPERATOR, cases.WRONG, "laughing")
    index(db, call_events("a.wav", "===", time=NOON + timedelta(1), start=file))
    totals, _ = history(db).totals()
    assert (totals.n_calls, totals.n_alerts, totals.n_wrong) == (1, 0, 0)
    assert cases.Cases(db, []).n_open(cases.ALERT) == 0
    (call,) = history(db).calls(0, 9)
    assert [case.note for case in cases.Cases(db, []).of_call(call["id"])] == ["laughing"]


def test_a_case_is_what_the_actions_that_stand_have_made_it(db):
    index(db, call_events("a", "A!"))
    case, first, second = case_of(db, "a"), User("first"), User("second")

    def state():
        now = cases.Cases(db, []).get(case)
        return now.taker, now.verdict, now.note

    cases.act(db, case, 0, first, cases.TAKE, "")
    with pytest.raises(cases.Conflict, match="first has just taken"):
        cases.act(db, case, 0, second, cases.TAKE, "")
    cases.act(db, case, 1, second, cases.TAKE, "")
    cases.act(db, case, 2, second, cases.WRONG, "note")
    with pytest.raises(cases.Conflict, match="second has already closed"):
        cases.act(db, case, 3, first, cases.RIGHT, "")
    states = [state()]
    for action in reversed(cases.actions_on(db, [case])):
        cases.undo(db, action, OPERATOR)
        states.append(state())
    takers = [(taker, None, None) for taker in ("second", "first", None)]
    assert states == [("second", "wrong", "note"), *takers]
    assert {action.undoer for action in cases.actions_on(db, [case])} == {"operator"}


def test_totals_by_team_with_verdicts_pick_ups_and_the_estimate_of_misses(db, monkeypatch):
    review = {"review": {"kind": "sample", "at": 4, "score": 0.1}}
    for n in range(4):
        index(db, call_events(f"angry{n}", "A!", tags={"team": "Red"}))
    for n in range(20):
        index(db, call_events(f"calm{n}", "=", tags={"team": "blue"}, end=review if n < 4 else {}))
    for n, (wait_s, verdict) in enumerate([(10, "right"), (20, "right"), (90, "wrong")]):
        monkeypatch.setattr(cases.time, "time", lambda s=wait_s: NOON.timestamp() + 4 + s)
        cases.act(db, case_of(db, f"angry{n}"), 0, OPERATOR, cases.TAKE, "")
        cases.act(db, case_of(db, f"angry{n}"), 1, OPERATOR, verdict, "")
    for n in range(4):
        cases.act(db, case_of(db, f"calm{n}"), 0, OPERATOR, "right" if n else "wrong", "")
    totals, (*_, teams) = history(db).totals()
    assert (totals.n_calls, totals.n_right, totals.n_judged, totals.n_missed) == (24, 2, 3, 1)
    assert totals.missed_range == pytest.approx((20 * 0.0456, 20 * 0.6994), rel=0.01)
    figures = {
        team: (g.n_calls, g.n_alerted, g.median_pick_up_s) for team, g in teams.groups.items()
    }
    assert figures == {"blue": (20, 0, None), "Red": (4, 4, 20)}
    for search, names in [
        (history(db, "team=red", verdict="open"), ["angry3"]),
        (history(db, verdict="missed"), ["calm0"]),
        (history(db, words=["ANGRY", "2"]), ["angry2"]),
    ]:
        assert [call["name"] for call in search.calls(0, 9)] == names


def test_a_tag_cannot_pass_for_another(db):
    forged = {"x": '"],["team","red"]', 'y"],["team': "red", "team": "redder"}
    index(db, call_events("forged", tags=forged) + call_events("real", tags={"team": "red"}))
    assert [call["name"] for call in history(db, "team=red").calls(0, 9)] == ["real"]


def test_a_near_miss_is_withdrawn_if_its_call_alerts_after_a_hold(db):
    review = {"review": {"kind": "near_miss", "at": 4, "score": 0.7}}
    index(db, call_events("a", "A", reason="idle", end=review))
    assert cases.Cases(db, []).n_open("near_miss") == 1
    later = NOON + timedelta(seconds=60)
    index(db, call_events("a", "A!", later, start={"continues": "a#1"}, stream="a#2"))
    assert [cases.Cases(db, []).n_open(kind) for kind in ("near_miss", "alert")] == [0, 1]


def test_events_that_are_read_late_take_their_places(db):
    events = call_events("a", "=A!==", reason=None)
    index(db, events[:2] + events[4:])
    index(db, events)
    assert [call["duration_s"] for call in history(db).calls(0, 9)] == [16]


def test_an_erased_call_does_not_come_back_and_a_live_one_is_never_old(db):
    events = call_events("old", "A!") + call_events("live", "A!", datetime.now(UTC), reason=None)
    index(db, events)
    tomorrow = datetime.now(UTC) + timedelta(1)
    erasure.erase_calls(db, erasure.find_calls(db, [], [], TagFilter({}), tomorrow))
    clear_index(db)
    index(db, events)
    assert [call["name"] for call in history(db).calls(0, 9)] == ["live"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        ("PRAGMA user_version = 99", "newer streamemo"),
        ("PRAGMA application_id = 1", "another program"),
    ],
)
def test_a_database_that_is_not_ours_is_left_alone(store, db, spoil, message):
    db.execute(spoil)
    with pytest.raises(StoreError, match=message):
        database.prepare(store, create=True)


def test_an_upgrade_is_whole_or_does_not_happen(store, db, tmp_path, monkeypatch):
    monkeypatch.setattr(database, "VERSION", 2)
    monkeypatch.setattr(database, "files", lambda _: tmp_path)
    (tmp_path / "version_2.sql").write_text("CREATE TABLE extra (a); not SQL")
    with pytest.raises(StoreError):
        database.prepare(store, create=False)
    with pytest.raises(sqlite3.OperationalError):
        db.execute("SELECT * FROM extra")
    (tmp_path / "version_2.sql").write_text("CREATE TABLE extra AS SELECT name FROM users")
    database.prepare(store, create=False)
    assert [name for (name,) in db.execute("SELECT * FROM extra")] == ["lead", "red"]
    assert db.execute("PRAGMA user_version").fetchone()[0] == 2
