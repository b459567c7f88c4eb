"""Hold a stream's last seconds of audio, and make WAV files of the parts worth hearing. No I/O."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import msgspec
import numpy as np

from streamemo.arrays import Floats
from streamemo.audio.codecs import make_decoder
from streamemo.audio.formats import SAMPLE_BYTES, Format
from streamemo.clips import Clip
from streamemo.clips.encoding import to_wav
from streamemo.clips.names import AFTER_S, BEFORE_S, new_name, transcript_name
from streamemo.transcript import Sentence, Transcript

LATE_S = 3.0  # an event comes up to about this long after the moment that it names
HIGHEST_RATE = 16_000
SHORTEST_GAP_S = 0.001


class _Piece(msgspec.Struct, gc=False):
    """Audio is held as it came, which is small and costs little. It is decoded only for a clip."""

    start_s: float
    end_s: float
    format: Format
    payloads: tuple[bytes, ...]


@dataclass(eq=False)
class Excerpt:
    """The audio around one moment. It grows until the stream has passed its end."""

    name: str
    start_s: float
    end_s: float
    pieces: list[_Piece]
    sentences: list[Sentence] = field(default_factory=list)
    has_new_words: bool = False  # since its transcript was last made

    def add_sentences(self, sentences: Iterable[Sentence]) -> None:
        within = [each for each in sentences if each.end > self.start_s and each.start < self.end_s]
        self.sentences = sorted(self.sentences + within, key=lambda sentence: sentence.start)
        self.has_new_words |= bool(within)

    def to_files(self) -> list[Clip]:
        samples, sample_rate = self._joined()
        return [(self.name, to_wav([samples], sample_rate)), *self.new_transcript()]

    def new_transcript(self) -> list[Clip]:
        if not self.has_new_words:
            return []
        self.has_new_words = False
        return [(transcript_name(self.name), Transcript(self.sentences).to_json())]

    def _joined(self) -> tuple[Floats, int]:
        """With silence where nothing was heard. The format may have changed on the way."""
        clip_rate = min(max(piece.format.sample_rate for piece in self.pieces), HIGHEST_RATE)
        duration_s = min(self.end_s, self.pieces[-1].end_s) - self.start_s
        joined = np.zeros(round(duration_s * clip_rate), np.float32)
        for run in _unbroken_runs(self.pieces):
            audio_format = run[0].format
            samples = make_decoder(audio_format)([each for p in run for each in p.payloads])
            samples = np.nan_to_num(samples).clip(-1, 1)
            if audio_format.sample_rate != clip_rate:
                import soxr

                samples = soxr.resample(samples, audio_format.sample_rate, clip_rate)
            at = round((run[0].start_s - self.start_s) * clip_rate)
            place, samples = joined[max(at, 0) :], samples[max(-at, 0) :]
            place[: len(samples)] = samples[: len(place)]
        return joined, clip_rate


def _unbroken_runs(pieces: list[_Piece]) -> Iterator[list[_Piece]]:
    run = pieces[:1]
    for before, piece in pairwise(pieces):
        if piece.format != before.format or abs(piece.start_s - before.end_s) > SHORTEST_GAP_S:
            yield run
            run = []
        run.append(piece)
    yield run


class ClipRecorder:
    def __init__(self, lifetime_s: float) -> None:
        self._lifetime_s = lifetime_s
        self._recent: deque[_Piece] = deque()
        self._said: list[Sentence] = []
        self._growing: list[Excerpt] = []

    def add(
        self, start_s: float, end_s: float, audio_format: Format, payloads: list[bytes]
    ) -> None:
        can_join = audio_format.codec in SAMPLE_BYTES
        kept = (b"".join(payloads),) if can_join else tuple(payloads)
        piece = _Piece(start_s, end_s, audio_format, kept)
        self._recent.append(piece)
        for excerpt in self._growing:
            if start_s < excerpt.end_s:
                excerpt.pieces.append(piece)

    def add_sentences(self, sentences: Sequence[Sentence]) -> None:
        self._said += sentences
        for excerpt in self._growing:
            excerpt.add_sentences(sentences)

    def excerpt(self, at_s: float) -> Excerpt | None:
        """None if no audio of that time is held."""
        start_s, end_s = at_s - BEFORE_S, at_s + AFTER_S
        pieces = [p for p in self._recent if p.end_s > start_s and p.start_s < end_s]
        if not pieces:
            return None
        start_s = round(max(start_s, pieces[0].start_s), 3)
        self._growing.append(excerpt := Excerpt(new_name(self._lifetime_s), start_s, end_s, pieces))
        excerpt.add_sentences(self._said)
        return excerpt

    def advance(self, position_s: float) -> None:
        """Once the events of the audio so far have been seen, forget what no clip can need."""
        oldest_s = position_s - BEFORE_S - LATE_S
        while self._recent and self._recent[0].end_s < oldest_s:
            self._recent.popleft()
        self._said = [sentence for sentence in self._said if sentence.end >= oldest_s]
        if self._growing:
            self._growing = [excerpt for excerpt in self._growing if position_s < excerpt.end_s]
