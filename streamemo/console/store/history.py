"""Search calls, and add them up by day, hour, queue and team."""

import sqlite3
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import msgspec

from streamemo.calls.totals import HOUR, Totals, group_order, share_range
from streamemo.console.store.call_rows import GROUPINGS
from streamemo.console.store.cases import Scope
from streamemo.console.store.database import Database, to_json, where_tags
from streamemo.tags import Tags
from streamemo.views.charts import Breakdown
from streamemo.views.report.csv_file import CALL_COLUMNS, as_cell, tag_columns, tagged_csv

# What can be asked of a call's alerts and verdicts: the words for it, and its condition.
VERDICTS = {
    "": ("Any call", "TRUE"),
    "alerted": ("With an alert", "n_alerts"),
    "right": ("Alert judged right", "n_right"),
    "wrong": ("Alert judged wrong", "n_wrong"),
    "open": ("Alert with no verdict", "n_alerts > n_right + n_wrong"),
    "missed": ("Should have alerted", "n_missed"),
    "incomplete": ("Not analysed in full", "n_incomplete"),
}
HOURS_ALWAYS_SHOWN = (8, 17)  # and those between
_SUMS = (
    *("n_analysed", "n_incomplete", "n_alerted", "n_alerts"),
    *("n_right", "n_wrong", "n_missed", "n_sampled", "n_sampled_missed"),
)
_VERDICT_COLUMNS = ("alerts_right", "alerts_wrong", "missed", "pick_up_time", "judged_by", "notes")


@dataclass
class JudgedTotals(Totals):
    n_right: int = 0
    n_wrong: int = 0
    n_missed: int = 0
    n_sampled: int = 0  # and judged
    n_sampled_missed: int = 0
    listed_pick_ups: str | None = None

    @property
    def n_judged(self) -> int:
        return self.n_right + self.n_wrong

    @property
    def right_range(self) -> tuple[float, float]:
        return share_range(self.n_right, self.n_judged)

    @property
    def missed_range(self) -> tuple[float, ...]:
        """How many of the calls with no alert should have had one, going by the random sample."""
        shares = share_range(self.n_sampled_missed, self.n_sampled)
        return tuple(share * (self.n_analysed - self.n_alerted) for share in shares)

    @cached_property
    def pick_ups_s(self) -> list[int]:
        return msgspec.json.decode(f"[{self.listed_pick_ups or ''}]", type=list[int])

    @property
    def median_pick_up_s(self) -> float | None:
        return statistics.median(self.pick_ups_s) if self.pick_ups_s else None


@dataclass(frozen=True)
class History:
    """The calls that began on these days, in the console's local time."""

    db: Database
    scope: Scope
    first_day: date
    last_day: date
    words: Sequence[str] = ()  # each is part of the call's name or of a tag
    verdict: str = ""

    def totals(self) -> tuple[JudgedTotals, list[Breakdown]]:
        """The calls are read once, into small groups that are then added up in each way."""
        where, parameters = self._where()
        keys, sums = ", ".join(GROUPINGS), ", ".join(f"sum({name}) AS {name}" for name in _SUMS)
        sums += ", group_concat(pick_ups_s) AS pick_ups_s"
        parts = (
            f"SELECT '{key}', {key}, sum(n_calls), {sums} FROM small GROUP BY {key}"
            for key in GROUPINGS
        )
        rows = self.db.execute(
            f"""WITH small AS MATERIALIZED (
                SELECT {keys}, count(*) AS n_calls, {sums} FROM calls WHERE {where} GROUP BY {keys})
            SELECT '', '', sum(n_calls), {sums} FROM small UNION ALL {" UNION ALL ".join(parts)}""",
            parameters,
        )
        groups: dict[str, dict[str, JudgedTotals]] = {key: {} for key in ("", *GROUPINGS)}
        groups[HOUR] = {f"{hour:02}:00": JudgedTotals() for hour in HOURS_ALWAYS_SHOWN}
        for key, value, *counts, pick_ups in sorted(rows, key=lambda row: group_order(row[1])):
            named: dict[str, Any] = dict(
                zip(("n_calls", *_SUMS), (n or 0 for n in counts), strict=True)
            )
            groups[key][value] = JudgedTotals(**named, listed_pick_ups=pick_ups)
        return groups[""][""], [Breakdown.of(key, groups[key], JudgedTotals) for key in GROUPINGS]

    def calls(self, n_skipped: int, most: int) -> list[dict[str, object]]:
        """Newest first."""
        where, parameters = self._where()
        order = "ORDER BY day DESC, hour DESC, began DESC, id DESC"
        page = f"SELECT id FROM calls WHERE {where} {order} LIMIT {most} OFFSET {n_skipped}"
        rows = self.db.execute(f"SELECT * FROM calls WHERE id IN ({page}) {order}", parameters)
        return [{**row, "tags": _tags(row)} for row in rows]

    def to_csv(self) -> bytes:
        """A report's columns, with the verdicts."""
        where, parameters = self._where()
        tags = self.db.execute(f"SELECT tags FROM calls WHERE {where}", parameters)
        keys, _ = tag_columns(map(_tags, tags))
        return tagged_csv([*CALL_COLUMNS, *_VERDICT_COLUMNS], keys, self._csv_rows())

    def _csv_rows(self) -> Iterator[tuple[list[object], Tags]]:
        where, parameters = self._where()
        visible, tags = where_tags(self.scope, "cases.terms")
        judged = f"FROM cases WHERE call = calls.id AND verdict IS NOT NULL AND {visible}"
        for row in self.db.execute(
            f"""SELECT cells, tags, n_right, n_wrong, n_missed, pick_ups_s,
                (SELECT group_concat(DISTINCT closer) {judged}) AS closers,
                (SELECT group_concat(nullif(note, ''), ' | ') {judged}) AS notes
            FROM calls WHERE {where} ORDER BY day, hour, began, name""",
            [*tags, *tags, *parameters],
        ):
            cells = msgspec.json.decode(row["cells"])  # a stored row may lack the newest columns
            cells += [*[None] * (len(CALL_COLUMNS) - len(cells)), *row[2:5]]
            cells.append((row["pick_ups_s"] or "").partition(",")[0])
            yield [*cells, as_cell(row["closers"] or ""), as_cell(row["notes"] or "")], _tags(row)

    def _where(self) -> tuple[str, list[str]]:
        visible, tags = where_tags(self.scope)
        conditions = ["is_listed", "day BETWEEN ? AND ?", VERDICTS[self.verdict][1], visible]
        words = [to_json(word.casefold())[1:-1] for word in self.words]
        where = " AND ".join(conditions + ["instr(terms, ?)"] * len(words))
        return where, [self.first_day.isoformat(), self.last_day.isoformat(), *tags, *words]


def days_held(db: Database, scope: Scope) -> tuple[date, date] | None:
    """The first and the last with any call."""
    visible, tags = where_tags(scope)
    query = f"SELECT day FROM calls WHERE is_listed AND {visible} ORDER BY day {{}} LIMIT 1"
    if not (first := db.execute(query.format("ASC"), tags).fetchone()):
        return None
    last = db.execute(query.format("DESC"), tags).fetchone() or first
    return date.fromisoformat(first[0]), date.fromisoformat(last[0])


def groups_since(db: Database, scope: Scope, day: date) -> list[sqlite3.Row]:
    """Each pair of a `team` and a `queue`."""
    visible, tags = where_tags(scope)
    query = f"SELECT DISTINCT team, queue FROM calls WHERE is_listed AND day >= ? AND {visible}"
    return db.execute(query, [day.isoformat(), *tags]).fetchall()


def _tags(row: sqlite3.Row) -> Tags:
    return msgspec.json.decode(row["tags"], type=dict[str, str])
