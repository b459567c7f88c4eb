"""One stream inside a worker: decode its audio, and feed that to its `Monitor`."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from streamemo.audio.codecs import Decoder, make_decoder
from streamemo.audio.formats import Format
from streamemo.audio.levels import Levels
from streamemo.audio.sniffing import MOST_BYTES, Sniffer
from streamemo.errors import describe_failure
from streamemo.events import (
    AGENT,
    CALLER,
    MIXED,
    Alert,
    EndReason,
    Event,
    Notice,
    NoticeKind,
    RuledEvent,
    StreamEnd,
    StreamStart,
)
from streamemo.monitor.alert_rule import AlertRule
from streamemo.monitor.monitor import Monitor
from streamemo.runner.clip_recorder import ClipRecorder
from streamemo.runner.commands import (
    AnalysisSettings,
    Command,
    IgnoreEcho,
    MayBeAgent,
    ResetBaseline,
    SetRule,
    SetTreatment,
    Shed,
    Start,
    Transcribed,
    Treatment,
)
from streamemo.runner.review_material import ReviewMaterial
from streamemo.runner.stream_words import SendPassage, StreamWords
from streamemo.sources.frames import Audio, Close, Gap, Note, Reformat, Unread
from streamemo.sources.options import G711
from streamemo.status import Meter
from streamemo.transcript import Sentence

LONGEST_BURST_S = 1.0  # a sender that runs further ahead than this is not trusted to stay so
AHEAD_S = 10.0  # a pipe this far ahead of the clock has a recording, which can wait for words
SILENT_DB, SILENT_S = -65.0, 5.0  # a caller's whole stream under this level, and at least so long


class StreamAnalyser:
    def __init__(
        self,
        start: Start,
        settings: AnalysisSettings,
        earlier: StreamAnalyser | None,
        agents: Mapping[int, Levels],
        send_passage: SendPassage,
    ) -> None:
        """`agents` has the levels of the worker's agents, by their streams."""
        self.name, self.closed = start.name, False
        self._rule, self._words = start.rule, None
        if settings.has_words and start.role != AGENT:
            self._words = StreamWords(start.stream, send_passage, self._keep_sentences)
            self._words.is_withheld = start.may_be_agent or start.role == MIXED
        self._closing: EndReason | None = None  # its audio has ended, but its words may not have
        self.monitor = Monitor(
            settings.model,
            start.format.sample_rate,
            start.rule.seconds or settings.alert,
            sensitivity=start.rule.sensitivity,
            cue_weights=start.rule.cue_weights,
            on_heard=settings.on_heard and partial(settings.on_heard, start.name),
            on_passage=self._words.submit if self._words else None,
        )
        self.pause_at_s = math.inf  # if no audio has come by then, the open utterance is over
        self.is_among_few = False  # so there is time to transcribe each sentence as it ends
        self.offset_s = 0.0  # how far into its call it began
        self._agents, self._levels = agents, agents.get(start.stream)
        self._start, self._settings = start, settings
        self._treatment, self._is_shed = start.treatment, False
        self._decode: Decoder | None
        self._law: Sniffer | None
        self._set_format(start.format)
        self._due_s = self._opened_s = self._age_s = 0.0
        self.material = _make_material(settings, start)
        self._continues: str | None = None
        if earlier and (predecessor := start.predecessor):
            self.monitor.resume(earlier.monitor, predecessor.pause_s, predecessor.is_certain)
            self._continues = earlier.name
            self.offset_s = earlier.offset_s + earlier.monitor.position_s + predecessor.pause_s

    def handle(self, commands: list[Command], now_s: float | None, events: list[Event]) -> None:
        """Appends to `events`, so that those before a fault are not lost.

        `now_s` is None for commands that say nothing of whether the sender is still sending.
        """
        monitor, began_s = self.monitor, self.monitor.position_s
        if self._words and now_s is not None:
            self._opened_s = self._opened_s or now_s
            self._age_s = now_s - self._opened_s
        payloads: list[bytes] = []
        for command in commands:
            if isinstance(command, Audio):
                payloads.append(command.data)
                continue
            events += self._feed(payloads)
            payloads = []
            if self._levels:
                self._keep_time(self._levels, command)
            match command:
                case Start(restart_at=Meter() as meter):
                    monitor.gap(max(meter.position_s - meter.unanalysed_s, 0))
                    monitor.skip(meter.unanalysed_s, lost=True)
                    if self._words:
                        self._words.restart(meter.untranscribed_s, round(meter.position_s, 3))
                case Start():
                    events.append(self._start_event())
                case Gap():
                    events += self._gap(command)
                    began_s += command.duration_s
                case Unread():
                    events += self._skip(command.duration_s)
                case Reformat():
                    self._set_format(command.format)
                    events += monitor.set_sample_rate(command.format.sample_rate)
                case SetTreatment():
                    self._treatment = command.treatment
                case IgnoreEcho() if command.agent in self._agents:
                    monitor.ignore_echo_of(self._agents[command.agent], command.lead_s)
                case MayBeAgent():
                    self._withhold()
                case Transcribed() if self._words:
                    events += monitor.add_sentences(self._words.receive(command))
                case SetRule(rule=rule):
                    events[:], self._rule = self.with_rule(events), rule
                    alert = rule.seconds or self._settings.alert
                    events += monitor.set_alert(alert, rule.sensitivity)
                    monitor.cue_weights = rule.cue_weights
                case Shed():
                    self._is_shed = command.is_shed
                case ResetBaseline():
                    monitor.reset_baseline()
                    message = "the caller's calm voice is being learnt afresh"
                    events.append(Notice(kind=NoticeKind.BASELINE_RESET, message=message))
                case Note():
                    events.append(self._notice(command.kind, command.message))
                case Close():
                    events += self.pause()
                    self._closing = command.reason
                    break
        events += self._feed(payloads)
        events += self._words.take_notices() if self._words else []
        if self._closing:
            is_waiting = self._words and self._words.awaited_from_s is not None
            events += [] if is_waiting else self._close(self._closing)
        elif now_s is not None and self._start.patience_s is not None:
            # A sender may send in bursts, so the next audio is due when this has played out.
            received_s = monitor.position_s - began_s
            self._due_s = min(max(self._due_s, now_s) + received_s, now_s + LONGEST_BURST_S)
            self.pause_at_s = self._due_s + self._start.patience_s

    @property
    def settled_s(self) -> float:
        """No event that is still to come can be about an utterance that has ended before this."""
        if self._words is None:
            return self.monitor.position_s
        monitor = self.monitor
        starts_s = self._words.awaited_from_s, monitor.packer.held_from_s, monitor.quiet_until_s
        return min(start_s for start_s in starts_s if start_s is not None)

    def pause(self) -> list[Event]:
        self.pause_at_s = math.inf
        return self.monitor.pause() + (self._words.take_notices() if self._words else [])

    def fail(self, error: Exception, traceback: str) -> list[Event]:
        self.closed = True
        notice = self._notice(NoticeKind.STREAM_ERROR, describe_failure(error))
        return [replace(notice, traceback=traceback), self.monitor.summary(EndReason.ERROR)]

    def with_rule(self, events: list[Event]) -> list[Event]:
        """Those that name no rule yet came under the present one."""
        rule = self._rule

        def named(event: Event) -> Event:
            if not isinstance(event, RuledEvent) or event.rule_name:
                return event
            event = replace(event, rule_name=rule.name, sensitivity=rule.sensitivity)
            return replace(event, severity=rule.severity) if isinstance(event, Alert) else event

        return list(map(named, events)) if rule.name else events

    def meter(self) -> Meter:
        monitor = self.monitor
        paused = self._start.patience_s is not None and self.pause_at_s == math.inf
        level_db = -90.0 if paused else monitor.level_db
        unheard_s = self._words.unheard_s + monitor.packer.held_s if self._words else 0.0
        return Meter(
            monitor.position_s, level_db, monitor.speaking, monitor.unanalysed_s, unheard_s
        )

    def _notice(self, kind: NoticeKind, message: str) -> Notice:
        return Notice(kind=kind, message=message, at=round(self.monitor.position_s, 3))

    def _withhold(self) -> None:
        if self.material:
            self.material.keep_no_audio()
        if self._words:
            self._words.is_withheld = True

    def _keep_sentences(self, sentences: Sequence[Sentence]) -> None:
        if self.material and self.material.recorder:
            self.material.recorder.add_sentences(sentences)

    def _is_analysed(self) -> bool:
        return self._treatment is Treatment.ANALYSE and not self._is_shed

    def _feed(self, payloads: list[bytes]) -> list[Event]:
        if not payloads:
            return []
        if not self._is_analysed():
            if self._levels:
                self._decoded(payloads)
            return self._skip(sum(map(self._format.duration_s, payloads)))
        events = self._check_law(self._law, b"".join(payloads)) if self._law else []
        start_s = self.monitor.position_s
        samples = self._decoded(payloads)
        if self._words:
            reach_s = self.monitor.position_s + len(samples) / self._format.sample_rate
            is_ahead = reach_s - self._age_s >= AHEAD_S
            self._words.may_wait = self._start.can_wait or is_ahead
            self.monitor.packer.is_eager = self.is_among_few and not self._words.may_wait
        events += self.monitor.feed(samples)
        if self.material and self.material.recorder:
            self.material.recorder.add(start_s, self.monitor.position_s, self._format, payloads)
        return events

    def _decoded(self, payloads: list[bytes]) -> np.ndarray:
        self._decode = self._decode or make_decoder(self._format)
        samples = self._decode(payloads)
        if self._levels:
            self._levels.feed(samples)
        return samples

    def _keep_time(self, levels: Levels, command: Command) -> None:
        match command:
            case Start(restart_at=Meter() as meter):
                levels.gap(meter.position_s)
            case Gap() | Unread():
                levels.gap(command.duration_s)
            case Reformat():
                levels.set_sample_rate(command.format.sample_rate)

    def _set_format(self, audio_format: Format) -> None:
        self._format = audio_format
        self._decode = None
        self._law = (
            Sniffer(audio_format, G711, guesses=False) if audio_format.codec in G711 else None
        )

    def _check_law(self, sniffer: Sniffer, data: bytes) -> list[Event]:
        """Decoded by the wrong law, speech is still speech, but harsh enough to pass for anger."""
        for at in range(0, len(data), MOST_BYTES):
            found = sniffer(data[at : at + MOST_BYTES])
            if sniffer.is_done:
                self._law = None
                if sniffer.is_sure and found != sniffer.labelled:
                    self._format, self._decode = found, None
                    message = f"its audio is really {found.codec}, and is decoded so from here"
                    return [self._notice(NoticeKind.WRONG_FORMAT, message)]
                break
        return []

    def _gap(self, gap: Gap) -> list[Event]:
        if gap.lost and not self._is_analysed():
            return self._skip(gap.duration_s) + self.monitor.gap(0.0, n_packets=gap.n_packets)
        return self.monitor.gap(gap.duration_s, gap.lost, gap.n_packets)

    def _skip(self, duration_s: float) -> list[Event]:
        return self.monitor.skip(duration_s, lost=self._treatment is not Treatment.LEAVE_OUT)

    def _start_event(self) -> StreamStart:
        model = self._settings.model
        return StreamStart(
            source=self._start.source,
            codec=self._format.codec,
            sample_rate=self._format.sample_rate,
            model=self._settings.model_name,
            priors=dict(zip(model.emotions, model.priors, strict=True)),
            analysed=self._start.note is None,
            note=self._start.note,
            continues=self._continues,
            offset=round(self.offset_s, 3) if self._continues else None,
            alert_emotions=_watched(self._settings, self._start),
        )

    def _close(self, reason: EndReason) -> list[Event]:
        self.closed, monitor = True, self.monitor
        events = monitor.close(reason)
        if self._words and isinstance(end := events[-1], StreamEnd):
            events[-1] = replace(end, untranscribed_time=round(self._words.skipped_s, 3))
        was_silent = monitor.loudest_db < SILENT_DB and not monitor.unanalysed_s
        if self._start.role == CALLER and was_silent and monitor.position_s > SILENT_S:
            message = "the caller's audio was silent throughout: check the roles and the feed"
            events.insert(-1, self._notice(NoticeKind.NO_AUDIO, message))
        return events


def _make_material(settings: AnalysisSettings, start: Start) -> ReviewMaterial | None:
    lifetime_s = settings.clip_lifetime_s
    if start.may_be_agent or (lifetime_s is None and settings.review_share is None):
        return None
    recorder = None if lifetime_s is None else ClipRecorder(lifetime_s)
    return ReviewMaterial(_watched(settings, start), settings.review_share, recorder)


def _watched(settings: AnalysisSettings, start: Start) -> tuple[str, ...]:
    return tuple((start.rule.seconds or settings.alert or AlertRule()).emotions)
