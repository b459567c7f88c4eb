"""The calls that a report is about."""

from collections.abc import Iterable, Iterator
from datetime import date, timedelta
from functools import lru_cache

from streamemo.calls.call_table import FAILURES, CallTable
from streamemo.calls.summary import Analysed, Summary, summarise
from streamemo.calls.unanalysed_time import DAMAGE
from streamemo.events import Event, Notice, StreamStart, began_of
from streamemo.tags import TagFilter, in_usual_order
from streamemo.text import count

MOST_MENTIONED = 12
QUARTER_S = 900  # days begin on a quarter hour in every zone, and local time is slow to find


class Selection:
    """With a `day`, only the calls that began on it, in local time."""

    def __init__(self, day: date | None, tags: TagFilter) -> None:
        self.day, self.tags = day, tags
        self.table = CallTable(self._is_wanted, keeps_agents=False)
        self._days: set[date] = set()

    def calls(self) -> list[Summary]:
        """An agent's side is no call by itself, unless it is all that there is of a recording."""
        calls = self.table.calls()
        if left_out := {call for call in calls if call.is_left_out}:
            names = {call.name for call in calls if call not in left_out}
            left_out -= {c for c in left_out if c.streams[0].recording and c.name not in names}
            calls = [call for call in calls if call not in left_out]
        return summarise([c for c in calls if self.tags.matches(c.tags)] if self.tags else calls)

    def failures(self, calls: Iterable[Summary]) -> list[str]:
        """The recordings that gave nothing, and those of these calls that were not whole."""
        notices = self.table.failures.values()
        failures = dict.fromkeys(n.message for n in notices if self.tags.matches(n.tags))
        for summary in calls:
            for stream in summary.call.streams if summary.analysed is not Analysed.FULLY else ():
                first, warning = stream.first, stream.coverage.warning
                if warning in DAMAGE and stream.recording and isinstance(first, StreamStart):
                    failures[f"{first.source}: {warning}"] = None
        return sorted(failures)

    def explain_emptiness(self) -> str:
        """What the logs do hold."""
        wanted = f" on {self.day}" * bool(self.day) + f" with {self.tags}" * bool(self.tags)
        if not self._days:
            return f"No calls{wanted}: the logs hold none at all."
        text = f"No calls{wanted}. The logs cover {_some(_ranges(self._days))}."
        if not self.table.streams:
            return text
        for key in self.tags.values:
            values = sorted({s.tags[key] for s in self.table.streams if key in s.tags})
            text += (
                f" The values of {key} are {_some(values)}."
                if values
                else no_such_tag(key, self.table)
            )
        return text

    def _is_wanted(self, event: Event) -> bool:
        if not (moment := began_of(event)):
            return True
        day = _local_day(int(moment.timestamp() // QUARTER_S))
        if event.stream is not None or (isinstance(event, Notice) and event.kind in FAILURES):
            self._days.add(day)
        return self.day in (None, day)


@lru_cache
def _local_day(n_quarters: int) -> date:
    return date.fromtimestamp(n_quarters * QUARTER_S)


def no_such_tag(key: str, table: CallTable) -> str:
    keys = in_usual_order(table.tag_keys())
    others = f"they have {_some(keys)}" if keys else "none has any"
    return f" No call has the tag {key}; {others}."


def _ranges(days: set[date]) -> Iterator[str]:
    """The latest first."""
    for last in sorted((day for day in days if day + timedelta(1) not in days), reverse=True):
        first = last
        while first - timedelta(1) in days:
            first -= timedelta(1)
        yield str(last) if first == last else f"{first} to {last}"


def _some(texts: Iterable[str]) -> str:
    texts = list(texts)
    more = [count(len(texts) - MOST_MENTIONED, "other")] * (len(texts) > MOST_MENTIONED)
    return ", ".join(texts[:MOST_MENTIONED] + more)
