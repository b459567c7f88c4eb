"""Put on each event the names of its stream, and the details of its call."""

import itertools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from streamemo.events import Event, StreamEnd, Utterance
from streamemo.sources.frames import NO_STREAM, Open
from streamemo.sources.source import Source
from streamemo.tagging.tagger import Details, Tagger
from streamemo.text import encodable


@dataclass(slots=True)
class Labels:
    stream: str
    call: str | None
    role: str | None
    details: Details
    file_streams: int | None = None

    def share_tags(self, other: Labels) -> None:
        """The two sides of a call may have been told different things."""
        own, theirs = self.details.tags, other.details.tags
        self.details.tags, other.details.tags = theirs | own, own | theirs


class Labeller:
    """It makes each stream's name unique in the run."""

    def __init__(self, tagger: Tagger) -> None:
        self._tagger = tagger
        self._n_uses: Counter[str] = Counter()
        self._n_streams: Counter[Source] = Counter()  # of each file
        self._note_numbers = itertools.count(-1, -1)
        self._file_notes: dict[int, Details] = {}

    def open(self, source: Source, opened: Open, role: str | None) -> Labels:
        if source.file:
            self._n_streams[source] += 1
        details = self._tagger.describe(source, opened, self._n_streams.get(source))
        return Labels(*self._name(source, opened), role, details)

    def retag(self, labels: Labels, parameters: Mapping[str, str]) -> None:
        self._tagger.update(labels.details, parameters)

    def mark_last(self, labels: Labels) -> None:
        """Its file has been read to the end."""
        labels.file_streams = self._n_streams.get(labels.details.source)

    def number_note(self, source: Source) -> int:
        """Stands for the stream of a note that has none, so that its file can be named later."""
        if source.file is None:
            return NO_STREAM
        number = next(self._note_numbers)
        self._file_notes[number] = self._tagger.describe(source, None, None)
        return number

    def label(self, number: int, event: Event, labels: Labels | None) -> list[Event]:
        if labels is None:
            details = self._file_notes.pop(number, None)
            return self._tagger.annotate(event, details) if details else [event]
        event = replace(event, stream=labels.stream, call=labels.call, role=labels.role)
        if isinstance(event, StreamEnd):
            event = replace(event, file_streams=labels.file_streams)
        return [event] if type(event) is Utterance else self._tagger.annotate(event, labels.details)

    def _name(self, source: Source, opened: Open) -> tuple[str, str | None]:
        """The stream's name, and its call's."""
        name, call = encodable(opened.name), opened.call and encodable(opened.call)
        if source.is_endless:  # so its names are not remembered
            return f"{name}#{opened.stream}", call
        self._n_uses[name] += 1
        if (n_uses := self._n_uses[name]) == 1:
            return name, call
        is_named_for_file = opened.call == opened.source  # as the channels of a recording are
        return f"{name}#{n_uses}", f"{call}#{n_uses}" if is_named_for_file else call
