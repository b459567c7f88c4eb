"""Watch the first calls of a run, and describe the one that shows the most."""

import math
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from streamemo.audio.codecs import Decoder, make_decoder
from streamemo.audio.formats import Format
from streamemo.events import AGENT, Event, Notice, StreamEnd, StreamStart, Utterance, tags_of
from streamemo.runner.stream_analyser import SILENT_DB
from streamemo.sources.frames import Audio, Frame, Open, Reformat
from streamemo.sources.options import UNKNOWN
from streamemo.tags import describe_tags
from streamemo.text import count

ENOUGH_UTTERANCES = 3
LONGEST_LISTEN_S = 20.0
MOST_STREAMS, MOST_NOTICES = 20_000, 10
MOST_UNKNOWN = 20  # of the streams with no known role, only so many are measured
LEVEL_S, MOST_LEVELS = 0.1, 3000
QUIET_DB, CLIPPED_SHARE, HIGH_LOSS = -40.0, 0.01, 0.02
_CODECS = {
    **{"mulaw": "G.711 µ-law", "alaw": "G.711 A-law", "g722": "G.722", "g729": "G.729"},
    **{"gsm": "GSM", "opus": "Opus", "amr": "AMR", "amr_wb": "AMR-WB", "speex": "Speex"},
}


class _Level:
    """Of an agent's voice too, this is all that is measured."""

    def __init__(self, audio_format: Format) -> None:
        self.powers: list[float] = []
        self.n_samples = self.n_clipped = 0
        self.set_format(audio_format)

    def set_format(self, audio_format: Format) -> None:
        self._size, self._rest = round(LEVEL_S * audio_format.sample_rate), np.zeros(0)
        self._decode: Decoder = make_decoder(audio_format)

    def add(self, payload: bytes) -> None:
        if len(self.powers) < MOST_LEVELS:
            fresh = np.nan_to_num(self._decode([payload])).clip(-1, 1)
            self.n_samples += len(fresh)
            self.n_clipped += int((abs(fresh) > 0.97).sum())
            samples = np.concatenate([self._rest, fresh])
            whole = len(samples) - len(samples) % self._size
            self.powers += samples[:whole].reshape(-1, self._size).var(axis=1).tolist()
            self._rest = samples[whole:]

    def __str__(self) -> str:
        level_db = 10 * math.log10(np.percentile(self.powers or [0], 95) + 1e-10)
        if level_db < SILENT_DB:
            return "silent" if self.n_samples else "not measured"
        is_clipped = self.n_clipped > CLIPPED_SHARE * self.n_samples
        verdict = (
            "so loud that it clips" if is_clipped else "quiet" if level_db < QUIET_DB else "good"
        )
        return f"{level_db:.0f} dBFS when loudest, which is {verdict}"


@dataclass
class _Stream:
    opened: Open
    level: _Level
    is_measured: bool
    began_s: float = field(default_factory=time.monotonic)
    start: StreamStart | None = None
    end: StreamEnd | None = None
    n_utterances: int = 0

    @property
    def is_analysed(self) -> bool:
        return bool(self.start and self.start.analysed)

    def describe(self) -> list[str]:
        start, end = self.start, self.end
        if not (start and end):
            return []
        codec = _CODECS.get(start.codec, f"PCM ({start.codec})")
        speech = f"{count(self.n_utterances, 'utterance')}, {end.speech_time:.1f} s in all"
        facts = {
            "Sender": self.opened.sender or start.source,
            "Codec": f"{codec} at {start.sample_rate:,} Hz",
            "Audio": f"{end.duration:.1f} s",
            "Level": str(self.level),
            "Loss": count(end.lost_packets, "packet") if end.lost_packets else "none",
            "Speech": start.note or (speech if self.n_utterances else "none was heard"),
        }
        heading = f"Role: {start.role or 'none'}"
        return ["", heading, *(f"  {name + ':':8}{text}" for name, text in facts.items())]


class FeedCheck:
    """A sink that also watches the frames. With one worker, streams start as they opened."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_number: dict[int, _Stream] = {}
        self._unstarted: deque[_Stream] = deque()
        self._by_name: dict[str | None, _Stream] = {}
        self._notices: list[Notice] = []

    def watch(self, frames: list[Frame]) -> None:
        for frame in frames:
            stream = self._by_number.get(frame.stream)
            if isinstance(frame, Open) and len(self._by_number) < MOST_STREAMS:
                is_measured = frame.role != UNKNOWN or len(self._by_number) < MOST_UNKNOWN
                self._by_number[frame.stream] = _Stream(frame, _Level(frame.format), is_measured)
                self._unstarted.append(self._by_number[frame.stream])
            elif stream and isinstance(frame, Reformat):
                stream.level.set_format(frame.format)
            elif stream and isinstance(frame, Audio) and stream.is_measured:
                stream.level.add(frame.data)

    def write(self, events: Sequence[Event]) -> None:
        with self._lock:
            for event in events:
                self._take(event)

    def close(self) -> None:
        pass

    def has_seen_enough(self, is_late: bool) -> bool:
        """On a mirror port, the calls that are under way show less than the next one will."""
        call = self._best_call()
        analysed = [stream for stream in call if stream.is_analysed]
        if not analysed:
            return is_late or bool(call and all(stream.end for stream in self._by_number.values()))
        return (
            all(stream.end for stream in call)
            or time.monotonic() - analysed[0].began_s > LONGEST_LISTEN_S
            or max(stream.n_utterances for stream in analysed) >= ENOUGH_UTTERANCES
        )

    def report(self, advice: list[str]) -> tuple[list[str], bool]:
        """Its lines, and whether a caller was heard. `advice` is for a feed with no caller."""
        call = [stream for stream in self._best_call() if stream.end]
        starts = [stream.start for stream in call if stream.start]
        lines = ["Nothing that can be analysed arrived." if self._notices else "No call arrived."]
        if starts:
            tags = {k: v for stream in call if stream.end for k, v in tags_of(stream.end).items()}
            lines = [
                f"A call arrived on {starts[0].source}.",
                f"  Id:     {starts[0].call or 'none'}",
            ]
            lines += [f"  Tags:   {describe_tags(tags) or 'none'}"]
            lines += [line for stream in call for line in stream.describe()]
        names = {None, *(start.stream for start in starts)}
        notices = dict.fromkeys(n.message for n in self._notices if n.stream in names)
        lines += _section("Notices:", list(notices)[:MOST_NOTICES])
        is_heard = any(stream.n_utterances for stream in call)
        needs_advice = not any(stream.is_analysed for stream in call)
        problems = _problems(call) + advice * needs_advice
        lines += _section("What to look at:", problems)
        return [*lines, *["", "The feed works."] * (is_heard and not problems)], is_heard

    def _take(self, event: Event) -> None:
        stream = self._by_name.get(event.stream)
        if isinstance(event, StreamStart) and self._unstarted:
            self._by_name[event.stream] = stream = self._unstarted.popleft()
            stream.start = event
        elif isinstance(event, Notice) and len(self._notices) < MOST_STREAMS:
            self._notices.append(event)
        elif stream and isinstance(event, StreamEnd):
            stream.end = event
        elif stream and isinstance(event, Utterance):
            stream.n_utterances += 1

    def _best_call(self) -> list[_Stream]:
        """The first in which a caller spoke or, failing that, was analysed."""
        calls: dict[str | None, list[_Stream]] = {}
        with self._lock:
            for name, stream in self._by_name.items():
                calls.setdefault((stream.start and stream.start.call) or name, []).append(stream)
        return max(
            calls.values(),
            key=lambda c: (any(s.n_utterances for s in c), any(s.is_analysed for s in c)),
            default=[],
        )


def _problems(call: list[_Stream]) -> list[str]:
    analysed = [stream for stream in call if stream.is_analysed]
    ends = [stream.end for stream in analysed if stream.end]
    problems = []
    if call and all(stream.opened.role == AGENT for stream in call):
        problems += ["Only an agent's voice came. Check that both sides are sent, and their roles."]
    elif call and not analysed:
        problems += [
            "No side was analysed, because none is known to be the caller's. One of the call's "
            "numbers must match --agent-numbers, or else --roles must name its sides."
        ]
    elif any(stream.start and not stream.start.role for stream in analysed):
        problems += [
            "A stream with no role is analysed whoever speaks in it, and that may be an agent. "
            "Name the sides with --roles or --agent-numbers."
        ]
    if ends and all(2 * (end.unanalysed_time or 0) > end.duration for end in ends):
        problems += [
            "Its audio cannot be decoded. If it is encrypted, only SIPREC can bring the key."
        ]
    elif analysed and not any(stream.n_utterances for stream in analysed):
        is_silent = all(str(stream.level) == "silent" for stream in analysed)
        problems += [
            "The caller's side is silent. If you spoke, the roles may be the wrong way round."
            if is_silent
            else "There is sound but no speech. It may be music, or the wrong codec or rate."
        ]
    if any(end.lost_packets > HIGH_LOSS * 50 * end.duration for end in ends):
        problems += ["Many packets were lost. Check the network, and tcpdump's buffer (-B)."]
    return problems


def _section(heading: str, items: list[str]) -> list[str]:
    return ["", heading, *(f"  - {item}" for item in items)] if items else []
