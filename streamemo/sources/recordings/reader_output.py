"""What reading a recording yields."""

from dataclasses import dataclass

from streamemo.arrays import Floats
from streamemo.audio.codecs import decode_pcm
from streamemo.audio.formats import Format


@dataclass(frozen=True, slots=True)
class Block:
    """Whole frames of audio, with the channels interleaved."""

    format: Format
    n_channels: int
    data: bytes

    @property
    def duration_s(self) -> float:
        return self.format.duration_s(self.data) / self.n_channels

    def samples(self) -> Floats:
        """Of shape (n_samples, n_channels)."""
        return decode_pcm(self.data, self.format.codec).reshape(-1, self.n_channels)


@dataclass(frozen=True, slots=True)
class Damage:
    """The recording is not whole. If it goes on, `missing_s` of its timeline was passed over."""

    problem: str
    missing_s: float = 0.0


class NextPart:
    """What follows was a file of its own, joined on as `cat` does."""


Piece = Block | Damage | NextPart

CUT_OFF, DAMAGED = Damage("is cut off"), Damage("is damaged")
