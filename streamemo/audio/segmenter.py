"""Cut a stream of samples into utterances with WebRTC's voice activity detector."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import log10

import numpy as np
import webrtcvad

from streamemo.arrays import NO_SAMPLES, Floats
from streamemo.audio.offset import OffsetRemover

SAMPLE_RATES = (8000, 16000, 32000, 48000)  # all that the detector takes
FRAME_S = 0.03
PRE_ROLL_FRAMES = 3
HANGOVER_FRAMES = 10
SHORTEST_FRAMES = 7  # counted in frames of speech, so scattered clicks do not add up to length
LONG_FRAMES = 110  # from here on the briefest pause ends the utterance, to spare a word the cut
LONGEST_FRAMES = 133
HANGOVER_S = HANGOVER_FRAMES * FRAME_S

VAD_MODE = 2
# The detector depends on level, so it hears each frame scaled by the line's recent peak.
TARGET_PEAK_DB = -15.0
LOWEST_PEAK_DB = -55.0
PEAK_FALL_DB = 1.0 * FRAME_S
# Frames far below the peak, or close to the noise floor, are not speech whatever it says.
BELOW_PEAK_DB = 42.0
ABOVE_FLOOR_DB = 6.0
FIRST_FLOOR_DB = -35.0
FLOOR_RISE_DB = 2.0 * FRAME_S
SILENCE_DB = -85.0
LOUD_DB = -40.0
# Frames at a level that is being ignored still count for this long after a louder one, since words
# end softly.
TAIL_FRAMES = 8


@dataclass(frozen=True, slots=True)
class Boundary:
    """Ends the samples given since the last boundary. Times are on the stream's timeline."""

    start_s: float
    end_s: float
    long_enough: bool
    loud_s: float  # the segmenter's, at that moment
    closed_s: float  # that moment
    levels_db: list[float]  # of each frame from its first speech until then


class Segmenter:
    """Samples in; each utterance's samples out as they arrive, then its `Boundary`.

    The output does not depend on how the input is cut into chunks.
    """

    def __init__(self, sample_rate: int) -> None:
        self.level_db = self.loudest_db = SILENCE_DB
        self.ignored_db: Callable[[float], float] | None = None  # the level of other talk, by time
        self._n_loud = 0
        self._rate = sample_rate
        self._frame_size = round(FRAME_S * sample_rate)
        self._offset = OffsetRemover(self._frame_size)
        self._vad = webrtcvad.Vad(VAD_MODE)
        self._held = NO_SAMPLES  # pre-roll or hangover, then the unfinished frame
        self._held_from = 0  # the frame that `_held` starts with
        self._frame = 0  # the next frame to judge
        self._skipped = 0  # samples of the timeline that are in no frame
        self._start: int | None = None
        self._speech_end = 0
        self._n_speech = 0
        self._levels: list[float] = []  # of the open utterance
        self._tail_end = 0
        self._peak_db = LOWEST_PEAK_DB
        self._floor_db = FIRST_FLOOR_DB

    @property
    def speaking(self) -> bool:
        return self._start is not None

    @property
    def loud_s(self) -> float:
        """How much of all that it has heard was loud."""
        return self._n_loud * FRAME_S

    @property
    def position_s(self) -> float:
        """To the end of the last whole frame."""
        return self._seconds(self._frame)

    @property
    def quiet_until_s(self) -> float:
        """No utterance that is still to end began before this."""
        return self._seconds(self._held_from if self._start is None else self._start)

    @property
    def offset(self) -> float:
        """The value that silence has on this line."""
        return self._offset.offset

    def feed(self, samples: Floats) -> Iterator[Floats | Boundary]:
        """Take float32 samples in [-1, 1]. The caller must exhaust the iterator."""
        self._held = np.concatenate((self._held, samples))
        size = self._frame_size
        fresh = self._held[(self._frame - self._held_from) * size :]
        if len(fresh) < size:
            return
        frames = fresh[: len(fresh) - len(fresh) % size].reshape(-1, size)
        levels, audible, pcm = self._level(frames)
        for index, is_audible in enumerate(audible):
            self._frame += 1
            self._n_loud += levels[index] > LOUD_DB
            if not is_audible and self._start is None:
                continue
            # The detector also hears the quiet frames of a hangover, to learn the line's noise.
            frame = pcm[2 * size * index : 2 * size * (index + 1)]
            is_speech = self._vad.is_speech(frame, self._rate) and is_audible
            if is_speech and self.ignored_db:
                is_speech = self._stands_out(levels[index], self.ignored_db)
            if is_speech:
                if self._start is None:
                    self._forget_before(self._frame - 1 - PRE_ROLL_FRAMES)
                    self._start, self._n_speech, self._levels = self._held_from, 0, []
                self._speech_end = self._frame
                self._n_speech += 1
            if self._start is not None:
                self._levels.append(levels[index])
                length, quiet = self._frame - self._start, self._frame - self._speech_end
                hangover = HANGOVER_FRAMES if length < LONG_FRAMES else 1
                if quiet >= hangover or length >= LONGEST_FRAMES:
                    yield from self._close()
        if self._start is None:
            self._forget_before(self._frame - PRE_ROLL_FRAMES)
        elif self._speech_end > self._held_from:
            yield self._take_speech()

    def interrupt(self, n_samples: int = 0) -> Iterator[Floats | Boundary]:
        """End any open utterance, and move the timeline on by `n_samples` that are not heard."""
        yield from self._close()
        if n_samples:
            self._forget_before(self._frame)
            self._skipped += len(self._held) + n_samples
            self._held = NO_SAMPLES

    def _level(self, frames: Floats) -> tuple[list[float], list[bool], bytes]:
        """The frames' levels, which stand out from the line's noise, and them as levelled PCM."""
        audible, gains = [], []
        peak, floor = self._peak_db, self._floor_db
        size = self._frame_size
        levels = [10 * log10(energy / size + 1e-10) for energy in self._offset.remove(frames)]
        for level in levels:
            peak = level if level > peak else max(peak - PEAK_FALL_DB, LOWEST_PEAK_DB)
            floor = max(level, SILENCE_DB) if level < floor else floor + FLOOR_RISE_DB
            audible.append(level > floor + ABOVE_FLOOR_DB and level > peak - BELOW_PEAK_DB)
            gains.append(32767 * 10 ** ((TARGET_PEAK_DB - peak) / 20))
        self._peak_db, self._floor_db, self.level_db = peak, floor, max(levels[-4:])
        self.loudest_db = max(self.loudest_db, max(levels))
        if self._start is None and not any(audible):
            return levels, audible, b""
        scaled = frames * np.array(gains, np.float32)[:, None]
        return levels, audible, scaled.clip(-32767, 32767, out=scaled).astype(np.int16).tobytes()

    def _stands_out(self, level_db: float, ignored_db: Callable[[float], float]) -> bool:
        if level_db > ignored_db(self._seconds(self._frame - 1)):
            self._tail_end = self._frame + TAIL_FRAMES
            return True
        return self.speaking and self._frame <= self._tail_end

    def _close(self) -> Iterator[Floats | Boundary]:
        if self._start is not None:
            start, self._start = self._start, None
            yield self._take_speech()
            long_enough = self._n_speech >= SHORTEST_FRAMES
            start_s, end_s = self._seconds(start), self._seconds(self._speech_end)
            yield Boundary(start_s, end_s, long_enough, self.loud_s, self.position_s, self._levels)

    def _take_speech(self) -> Floats:
        speech = self._held[: (self._speech_end - self._held_from) * self._frame_size]
        self._forget_before(self._speech_end)
        return speech

    def _forget_before(self, frame: int) -> None:
        if frame > self._held_from:
            self._held = self._held[(frame - self._held_from) * self._frame_size :]
            self._held_from = frame

    def _seconds(self, frame: int) -> float:
        return (frame * self._frame_size + self._skipped) / self._rate
