"""Tell G.711's two laws and PCM's two byte orders apart, for senders that mislabel them.

Decoded rightly, sound is far more predictable than decoded wrongly. So each codec is charged the
bits that the payloads would take to compress if it were the right one, and the cheapest wins.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from streamemo.arrays import Floats
from streamemo.audio.codecs import BYTE_TABLES, decode_pcm
from streamemo.audio.formats import Format

LABEL_BITS = 100.0  # the start that the sender's own word gets
DECISIVE_BITS = 4000.0
NOISE_BITS_PER_BYTE = 7.0  # if no codec does better, the payload is no evidence against the label
FEWEST_BYTES, MOST_BYTES = 64, 2000  # looked at in one payload
FEWEST_VALUES = 24  # of different bytes, in a payload that has sound in it
MOST_PAYLOADS = 1000
# A payload with the size of 20 ms of G.711, that would be deafening as PCM, is not PCM.
G711_PACKET_BYTES, TOO_LOUD = 160, 0.2


class Sniffer:
    """Unless it `guesses`, it keeps to the label while the line is idle, which costs less."""

    def __init__(self, labelled: Format, lookalikes: Sequence[str], guesses: bool = True) -> None:
        self.labelled = self._format = labelled
        self._bits = {
            name: LABEL_BITS * (name != labelled.codec) for name in (labelled.codec, *lookalikes)
        }
        self._n_left = MOST_PAYLOADS
        self._guesses, self._idle = guesses, b""
        self.is_sure = False

    @property
    def is_done(self) -> bool:
        return not self._n_left

    def __call__(self, payload: bytes) -> Format:
        """The likeliest format, given this payload and those before it."""
        if self.is_done or len(payload) < FEWEST_BYTES:
            return self._format
        part = payload[: min(len(payload) // 2 * 2, MOST_BYTES)]
        codec = self._format.codec
        if len(set(part)) >= FEWEST_VALUES:
            self._bits = self._charged(part)
            codec, second = sorted(self._bits, key=self._bits.__getitem__)[:2]
            self.is_sure = self._bits[second] - self._bits[codec] > DECISIVE_BITS
            self._n_left = 0 if self.is_sure else self._n_left - 1
        elif self._guesses and self._n_left == MOST_PAYLOADS and part != self._idle:
            # An idle line settles nothing. Until there is sound, the quietest reading will do.
            codec, self._idle = min(self._bits, key=lambda name: _level(part, name)), part
        if codec != self._format.codec:
            self._format = Format(codec, self.labelled.sample_rate)
        return self._format

    def _charged(self, payload: bytes) -> dict[str, float]:
        costs, label = {codec: _cost(payload, codec) for codec in self._bits}, self.labelled.codec
        least = min(costs.values())
        is_noise = least > NOISE_BITS_PER_BYTE * len(payload) and not _is_deafening(payload, label)
        # Clipped PCM repeats itself, whatever it is read as.
        if is_noise or (label not in BYTE_TABLES and decode_pcm(payload, label).min() < -0.9999):
            costs[label] = least
        return {codec: bits + costs[codec] for codec, bits in self._bits.items()}


def _is_deafening(payload: bytes, codec: str) -> bool:
    is_suspect = len(payload) == G711_PACKET_BYTES and codec not in BYTE_TABLES
    return is_suspect and _level(payload, codec) > TOO_LOUD


def _level(payload: bytes, codec: str) -> float:
    return float(np.abs(decode_pcm(payload, codec)).mean())


def _cost(payload: bytes, codec: str) -> float:
    samples = decode_pcm(payload, codec)
    steps: Floats
    if codec in BYTE_TABLES:
        steps = _steps(codec).take(np.frombuffer(payload, np.uint8))
    else:  # PCM may have been widened from fewer bits
        steps = np.array([max(np.gcd.reduce(np.diff(samples * 32768).astype(int)), 1) / 32768])
    surprise = min(np.abs(np.diff(samples, order)).mean() for order in range(3))
    bits = np.log2(1 + 2 * np.e * surprise / steps)  # for errors with a Laplace distribution
    return len(samples) * float(bits.mean())


@cache
def _steps(codec: str) -> Floats:
    """The width of the range of levels that each byte stands for."""
    levels, places = np.unique(BYTE_TABLES[codec], return_inverse=True)
    widths: Floats = np.gradient(levels)[places]
    return widths
