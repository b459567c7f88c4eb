"""Analyse a share of the streams. No I/O: batches of commands in, events out."""

import traceback
from collections.abc import Callable

from streamemo.audio.levels import Levels
from streamemo.clips import Clip
from streamemo.events import AGENT, Event, Notice, StreamStart
from streamemo.runner.commands import (
    AnalysisSettings,
    Batch,
    Command,
    Forget,
    Results,
    Start,
    Transcribed,
)
from streamemo.runner.stream_analyser import StreamAnalyser
from streamemo.sources.frames import NO_STREAM, Close, Note
from streamemo.words.passages import Passage

FEW_STREAMS = 5


class Worker:
    """With `transcribe`, a recording waits for its words, so its events come in order."""

    def __init__(
        self,
        settings: AnalysisSettings,
        transcribe: Callable[[int, Passage], Transcribed] | None = None,
    ) -> None:
        settings.model.features.prepare()
        self._settings, self._transcribe = settings, transcribe
        self._streams: dict[int, StreamAnalyser] = {}
        self._resumable: dict[int, StreamAnalyser] = {}
        self._agents: dict[int, Levels] = {}
        self._clips: list[Clip] = []  # these two were made during this batch
        self._passages: list[tuple[int, Passage]] = []

    def process(self, batch: Batch) -> Results:
        events: list[tuple[int, Event]] = []
        self._clips, self._passages = [], []
        for command in batch.urgent:
            events += [(command.stream, event) for event in self._handle(command.stream, [command])]
        # A stream's payloads are fed together: the cost of a feed hardly depends on its size.
        grouped: dict[int, list[Command]] = {}
        for command in batch.commands:
            grouped.setdefault(command.stream, []).append(command)
        for number, commands in grouped.items():
            if isinstance(first := commands[0], Start) and first.role == AGENT:
                self._agents[number] = Levels(first.format.sample_rate)
        # Agents go first, so that their levels are known when their echo is heard.
        agents = [number for number in grouped if number in self._agents]
        done = {number: self._handle(number, grouped[number], batch.now_s) for number in agents}
        for number, commands in grouped.items():
            made = done[number] if number in done else self._handle(number, commands, batch.now_s)
            events += [(number, event) for event in made]
        for number in agents:
            if number not in self._streams:
                del self._agents[number]
        for number, stream in self._streams.items():
            if stream.pause_at_s < batch.now_s:
                events += [(number, event) for event in self._completed(stream, stream.pause())]
        events.sort(key=lambda pair: not isinstance(pair[1], StreamStart))  # a call's legs together
        meters = {number: stream.meter() for number, stream in self._streams.items()}
        return Results(events, meters, self._clips, self._passages)

    def close(self) -> None:
        """A worker in this process holds nothing that must be released."""

    def _handle(
        self, number: int, commands: list[Command], now_s: float | None = None
    ) -> list[Event]:
        """A fault ends its own stream and no other."""
        events: list[Event] = []
        if isinstance(start := commands[0], Start):
            before = start.predecessor.stream if start.predecessor else NO_STREAM
            earlier = self._resumable.pop(before, None) or self._streams.get(before)
            self._streams[number] = StreamAnalyser(
                start, self._settings, earlier, self._agents, self._send_passage
            )
        if stream := self._streams.get(number):
            stream.is_among_few = len(self._streams) - len(self._agents) <= FEW_STREAMS
            try:
                stream.handle(commands, now_s, events)
                events = self._completed(stream, events)
            except Exception as error:
                events += stream.fail(error, traceback.format_exc())
            if stream.closed:
                del self._streams[number]
                stream.material = None  # a caller on hold keeps a baseline, but no audio
            if any(isinstance(command, Close) and command.resumable_s for command in commands):
                self._resumable[number] = stream
        else:
            notes = (command for command in commands if isinstance(command, Note))
            events += [Notice(kind=n.kind, message=n.message, traceback=n.traceback) for n in notes]
        if isinstance(commands[-1], Forget):
            self._resumable.pop(number, None)
        return events

    def _send_passage(self, number: int, passage: Passage, may_wait: bool) -> Transcribed | None:
        if may_wait and self._transcribe:
            return self._transcribe(number, passage)
        self._passages.append((number, passage))
        return None

    def _completed(self, stream: StreamAnalyser, events: list[Event]) -> list[Event]:
        """With their rule and their clips named."""
        events = events and stream.with_rule(events)
        if stream.material is None:
            return events
        return stream.material.process(events, stream.settled_s, self._clips)
