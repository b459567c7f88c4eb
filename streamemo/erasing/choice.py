"""Which calls, and so which lines of the logs, an erasure is about. No I/O."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property

import msgspec

from streamemo.calls.call_record import CallRecord, group_calls
from streamemo.calls.call_table import CallTable
from streamemo.calls.stream_record import StreamRecord
from streamemo.events import Event, NewerEvent, Notice, StreamStart, began_of, parse_event
from streamemo.tags import TagFilter

# A call that spans the cut-off is kept whole, unless it is as endless as a microphone's stream.
LONGEST_CALL = timedelta(days=1)
_TEXT = re.compile(r""":\s*"((?:[^"\\]|\\.)*+)""")  # a value in JSON, perhaps cut off
_MENTION = re.compile(r"alert \S+ for (.*) was not confirmed|(.*?): ", re.S)  # of a stream

# What a line is about, or True if it goes in any case.
Subject = StreamRecord | Event | bytes | bool


@dataclass(frozen=True)
class Choice:
    """Calls with one of these ids, or with these tags, or that were over by that time."""

    ids: Sequence[str]
    tags: TagFilter
    before: datetime | None

    @property
    def tag_values(self) -> set[str]:
        return {value for values in self.tags.values.values() for value in values}

    def covers(self, call: CallRecord) -> bool:
        if self.before:
            return all(_was_over(stream, self.before) for stream in call.streams)
        if self.tags:
            return any(map(self.tags.matches, call.tag_versions))
        return any(s.name in self.ids or s.first.stream in self.ids for s in call.streams)

    def covers_notice(self, notice: Notice) -> bool:
        """One about no stream, as when a recording could not be read."""
        if self.before:
            return (began_of(notice) or self.before) < self.before
        if self.tags:
            return self.tags.matches(notice.tags)
        return notice.message.startswith(tuple(f"{name}: " for name in self.ids))


@dataclass
class Survey:
    """Every line of the logs is added to it, oldest first. It then says which are to go."""

    choice: Choice
    table: CallTable = field(default_factory=CallTable)
    failures: dict[tuple[str, str], str] = field(default_factory=dict)  # of the files that go
    _is_old: bool = False  # the last event was logged before the cut-off

    def add(self, line: bytes) -> Subject:
        """Returns what to ask `erases` about."""
        try:
            event = parse_event(line)
        except NewerEvent:
            raise
        except ValueError, RecursionError:
            return self._is_old or line
        record = self.table.add(event)
        if isinstance(event, Notice) and event.file and self.choice.covers_notice(event):
            self.failures[event.file.url, event.file.digest] = event.message
        if (before := self.choice.before) and event.time:
            self._is_old = event.time < before
            is_long_past = self._is_old and event.time < before - LONGEST_CALL
            if is_long_past and not isinstance(event, StreamStart):
                return True
        return record or event

    @cached_property
    def calls(self) -> list[CallRecord]:
        """With every other analysis of their recordings, which may have lacked their tags."""
        calls = group_calls(self.table.streams)
        places = {_place(s) for c in calls if self.choice.covers(c) for s in c.streams}
        return [call for call in calls if any(_place(s) in places for s in call.streams)]

    def lookalikes(self) -> list[str]:
        """The names of calls and files that stay, although they hold a tag's value."""
        if not self.choice.tags:
            return []
        words = "|".join(map(re.escape, self.choice.tag_values))
        pattern = re.compile(rf"(?<![^\W_])({words})(?![^\W_])", re.I)
        names = [stream.name for stream in self.table.streams if stream not in self._streams]
        names += [n.message for n in self.table.failures.values() if not self.erases(n)]
        return list(dict.fromkeys(filter(pattern.search, names)))

    def erases(self, subject: Subject) -> bool:
        if isinstance(subject, StreamRecord):
            return subject in self._streams
        if isinstance(subject, Notice):
            has_file = subject.file and (subject.file.url, subject.file.digest) in self._files
            is_named = bool(has_file) or self._is_mentioned(subject.message)
            return is_named or self.choice.covers_notice(subject)
        if isinstance(subject, bytes):  # a damaged line, or an event of a later release
            texts = _TEXT.findall(subject.decode(errors="replace"))
            return any(text.casefold() in self._json_names for text in texts)
        return subject is True

    @cached_property
    def _streams(self) -> set[StreamRecord]:
        return {stream for call in self.calls for stream in call.streams}

    @cached_property
    def _files(self) -> set[tuple[str, str]]:
        return self.failures.keys() | {(s.file.url, s.file.digest) for s in self._streams if s.file}

    @cached_property
    def _names(self) -> set[str]:
        streams = () if self.choice.before else self._streams
        return {name for s in streams for name in (s.first.stream, s.first.call) if name}

    @cached_property
    def _json_names(self) -> set[str]:
        names = (*self._names, *self.choice.ids, *self.choice.tag_values)
        return {msgspec.json.encode(name).decode()[1:-1].casefold() for name in names}

    def _is_mentioned(self, message: str) -> bool:
        match = _MENTION.match(message)
        return bool(match and (match[1] or match[2]) in self._names)


def _place(stream: StreamRecord) -> object:
    return stream.file or stream


def _was_over(stream: StreamRecord, before: datetime) -> bool:
    first = stream.first
    if isinstance(first, StreamStart) and first.began:
        return first.began + timedelta(seconds=stream.position_s) < before
    return stream.latest.time is not None and stream.latest.time < before
