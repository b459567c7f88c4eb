"""From samples to one feature vector for each utterance. Live calls and training both use it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamemo.arrays import NO_SAMPLES, Floats
from streamemo.audio.codecs import to_float32
from streamemo.audio.conceal import HISTORY_S, LONGEST_LOSS_S, conceal
from streamemo.audio.formats import check_rate
from streamemo.audio.segmenter import HANGOVER_S, Boundary, Segmenter
from streamemo.errors import SourceError
from streamemo.features import FeatureSet

LOUDEST = 65536.0  # floats on the scale of 16-bit integers pass; beyond that a sample is damage
PIECE_SAMPLES = 1 << 17  # a huge chunk is taken in pieces, so that its copies stay small
LONGEST_CONCEALED_S = 0.25  # of loss, less half the audio heard since


@dataclass(frozen=True, slots=True)
class Segment:
    """An utterance before it is classified. It may yet prove not to be speech."""

    boundary: Boundary
    features: Floats
    audio: Floats  # at the features' rate; empty unless the frontend keeps audio

    @property
    def duration_s(self) -> float:
        return self.boundary.end_s - self.boundary.start_s


class Frontend:
    """Its methods work as their results are taken, so each segment can affect how the next is
    found. The caller must exhaust them."""

    def __init__(self, features: FeatureSet, sample_rate: int, keep_audio: bool = False) -> None:
        self.segmenter = Segmenter(features.sample_rate)
        self.n_invalid = 0
        self._rate = features.sample_rate
        self._make_extractor = features.make_extractor
        self._extractor = self._make_extractor()
        self._keep_audio = keep_audio
        self._audio: list[Floats] = []  # of the open utterance
        self._history = NO_SAMPLES
        self._n_history = round(HISTORY_S * self._rate)
        self._concealed_s = 0.0
        self._resampler = self._make_resampler(sample_rate)

    def set_rate(self, sample_rate: int) -> Iterator[Segment]:
        resampler = self._make_resampler(sample_rate)
        yield from self._flush()
        self._resampler = resampler

    def feed(self, samples: np.ndarray) -> Iterator[Segment]:
        """Mono floats with full scale at 1, or signed integers. NaN counts as silence."""
        if samples.ndim == 2 and samples.shape[1] == 1:
            samples = samples[:, 0]
        if samples.ndim != 1 or samples.dtype.kind not in "if":
            raise SourceError(
                f"samples must be one channel of floats or signed integers, not {samples.dtype} "
                f"of shape {samples.shape}: give each channel a monitor of its own"
            )
        for at in range(0, len(samples), PIECE_SAMPLES):
            piece = to_float32(samples[at : at + PIECE_SAMPLES])
            if samples.dtype.kind == "f" and not np.abs(piece).max() <= LOUDEST:
                valid = np.abs(piece) <= LOUDEST
                self.n_invalid += len(piece) - int(valid.sum())
                piece = np.where(valid, piece, 0)
            if self._resampler:
                piece = self._resampler.resample_chunk(np.ascontiguousarray(piece))
            yield from self._segment(piece)

    def gap(self, duration_s: float, *, lost: bool) -> Iterator[Segment]:
        """A short loss is concealed and a short silence filled in. More ends the utterance."""
        n_samples = round(duration_s * self._rate)
        if n_samples <= 0:
            return
        yield from self._flush()
        if lost and duration_s <= LONGEST_LOSS_S and self._concealed_s < LONGEST_CONCEALED_S:
            self._concealed_s += 1.5 * duration_s  # `_segment` takes the half off again
            yield from self._segment(conceal(self._history, n_samples))
        elif not lost and duration_s < HANGOVER_S:
            yield from self._segment(np.full(n_samples, self.segmenter.offset, np.float32))
        else:
            self._history = NO_SAMPLES
            yield from self.pause(duration_s)

    def pause(self, skip_s: float = 0.0) -> Iterator[Segment]:
        """End the open utterance, and move the timeline on by `skip_s`."""
        yield from self._flush()
        yield from self._extract(self.segmenter.interrupt(round(skip_s * self._rate)))

    def _make_resampler(self, sample_rate: int) -> Any:
        check_rate(sample_rate)
        if sample_rate == self._rate:
            return None
        import soxr

        # Better qualities hold back a tenth of a second, and every event with it.
        return soxr.ResampleStream(sample_rate, self._rate, 1, quality="LQ")

    def _flush(self) -> Iterator[Segment]:
        if self._resampler:
            rest = self._resampler.resample_chunk(NO_SAMPLES, last=True)
            self._resampler.clear()
            yield from self._segment(rest)

    def _segment(self, samples: Floats) -> Iterator[Segment]:
        latest = slice(-self._n_history, None)
        self._history = np.concatenate((self._history, samples[latest]))[latest]
        self._concealed_s = max(self._concealed_s - len(samples) / self._rate / 2, 0.0)
        return self._extract(self.segmenter.feed(samples))

    def _extract(self, pieces: Iterable[Floats | Boundary]) -> Iterator[Segment]:
        for piece in pieces:
            if isinstance(piece, Boundary):
                if piece.long_enough:
                    yield self._finish(piece)
                self._extractor, self._audio = self._make_extractor(), []
            else:
                self._extractor.feed(piece)
                if self._keep_audio:
                    self._audio.append(piece)

    def _finish(self, end: Boundary) -> Segment:
        audio = np.concatenate(self._audio) if self._audio else NO_SAMPLES
        return Segment(end, self._extractor.finish(), audio)
