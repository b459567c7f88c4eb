"""Add to a stream's events whose call it is, and when and where it was recorded."""

import contextlib
from collections import deque
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from msgspec.structs import replace

from streamemo.errors import SourceError
from streamemo.events import (
    Alert,
    Event,
    Notice,
    NoticeKind,
    StreamEnd,
    StreamStart,
)
from streamemo.sources.frames import Open
from streamemo.sources.options import without_settings
from streamemo.sources.source import Source
from streamemo.tagging.dates import from_timestamp, moment_in_name
from streamemo.tagging.name_pattern import NamePattern
from streamemo.tagging.policy import TagPolicy, within_limits
from streamemo.tagging.recording_url import RecordingUrl
from streamemo.tags import LONGEST_KEY, LONGEST_VALUE, MOST_TAGS, USUAL_KEYS, Tags
from streamemo.text import encodable

if TYPE_CHECKING:
    from streamemo.tagging.call_columns import Entry
    from streamemo.tagging.call_list import CallList

OVER_LIMITS = (
    f"some of its tags were cut or left out: a call may have {MOST_TAGS}, with {LONGEST_KEY} "
    f"characters in a key and {LONGEST_VALUE} in a value. Choose among them with --keep-tags"
)
NOT_LISTED = "--call-list has no row for it, or several that fit equally"
NOT_NAMED = "its name does not fit --name-pattern"


@dataclass(slots=True)
class Details:
    """What is known of a stream when it opens."""

    source: Source
    call: str | None
    file_stream: int | None
    tags: dict[str, str] = field(default_factory=dict)
    captured: datetime | None = None  # by the clock of its capture
    named: datetime | None = None  # by the name of its file
    opened: datetime = field(default_factory=lambda: datetime.now(UTC))
    problems: dict[str, NoticeKind] = field(default_factory=dict)  # by their messages


@dataclass(frozen=True)
class Tagger:
    """Later ones override: `common`, the file's name, the call's parameters, the `call_list`."""

    common: Tags = field(default_factory=dict)
    policy: TagPolicy = field(default_factory=TagPolicy)
    name_pattern: NamePattern | None = None
    call_list: CallList | None = None
    recording_url: RecordingUrl | None = None
    undated: set[Source] = field(default_factory=set)  # files with no time but their last change
    _untold: deque[str] = field(default_factory=lambda: deque(maxlen=100))

    def describe(self, source: Source, opened: Open | None, file_stream: int | None) -> Details:
        """With no `opened`, for a notice about a file as a whole."""
        details, parameters = Details(source, opened.call if opened else None, file_stream), {}
        if source.path and self.name_pattern:
            if reading := self.name_pattern.read(source.path):
                parameters, details.named = without_settings(reading[0]), reading[1]
            else:
                details.problems[NOT_NAMED] = NoticeKind.UNTAGGED
        if source.path:
            details.named = details.named or moment_in_name(source.path.name)
        if opened and source.file and opened.clock_s is not None:
            details.captured = from_timestamp(opened.clock_s)
        self.update(details, {**parameters, **(opened.parameters if opened else {})})
        return details

    def update(self, details: Details, parameters: Tags) -> None:
        details.tags = self._limited(details.tags | self.policy.select(parameters), details)

    def annotate(self, event: Event, details: Details) -> list[Event]:
        """The event with what is known by now, after any notices about that."""
        is_about_file = isinstance(event, Notice) and event.stream is None
        if not (isinstance(event, StreamStart | Alert | StreamEnd) or is_about_file):
            return [event]
        source, events, entry = details.source, self._list_faults(), self._entry(details)
        tags = self._tags(details, entry)
        began = source.file and self._began(details, entry)
        fields: dict[str, object] = {"tags": tags}
        if self.recording_url and (call := details.call or event.stream):
            name = source.path.name if source.path else None
            url = self.recording_url.fill(call, name, began or details.opened, tags)
            fields["recording_url"] = url
        if isinstance(event, StreamStart | Notice) and source.file:
            fields |= {"began": began, "file": replace(source.file, stream=details.file_stream)}
        if isinstance(event, StreamEnd) and details.file_stream in (None, 1):
            if self.call_list and not entry:
                details.problems[NOT_LISTED] = NoticeKind.UNTAGGED
            events += [
                Notice(stream=event.stream, call=event.call, role=event.role, kind=kind, message=m)
                for m, kind in details.problems.items()
            ]
        return [*events, replace(event, **fields)]

    def tags_of(self, details: Details) -> Tags:
        """As far as the list has been read."""
        return self._tags(details, self._entry(details))

    def _entry(self, details: Details) -> Entry | None:
        return self.call_list.find(details.call, details.source.path) if self.call_list else None

    def _tags(self, details: Details, entry: Entry | None) -> dict[str, str]:
        listed = self.policy.select(entry.parameters) if entry else {}
        return self._limited({**self.common, **details.tags, **listed}, details)

    def _began(self, details: Details, entry: Entry | None) -> datetime | None:
        """A list that gives only the date leaves the time to the file, if they agree."""
        listed, modified = entry.began if entry else None, from_timestamp(details.source.modified_s)
        if entry and listed and not entry.has_time:
            own = (
                m for m in (details.named, modified) if m and m.astimezone().date() == listed.date()
            )
            listed = next(own, listed)
        if stated := details.captured or listed or details.named:
            return stated
        self.undated.add(details.source)
        return modified

    def _limited(self, tags: Tags, details: Details) -> dict[str, str]:
        kept = within_limits(tags, first=(*self.common, *USUAL_KEYS))
        if kept != tags:
            details.problems[OVER_LIMITS] = NoticeKind.TAG_LIMIT
        return kept

    def read_list(self) -> None:
        """If it has changed. A fault is told with the next event that has tags."""
        try:
            if self.call_list:
                self.call_list.refresh()
        except SourceError as error:
            self._untold.append(encodable(str(error)))

    def _list_faults(self) -> list[Event]:
        self.read_list()
        notices: list[Event] = []
        with contextlib.suppress(IndexError):  # other threads take them too
            while message := self._untold.popleft():
                notices.append(Notice(kind=NoticeKind.CALL_LIST_ERROR, message=message))
        return notices
