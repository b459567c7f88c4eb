"""All audio that a supervisor hears is made into a file here, with its key tones muted."""

import io
import wave
from collections.abc import Iterable

import numpy as np

from streamemo.arrays import Floats
from streamemo.audio.key_tones import mute_key_tones


def to_wav(parts: Iterable[Floats], sample_rate: int) -> bytes:
    """Each part should be many seconds long: a tone that is cut in two is harder to find."""
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, sample_rate, 0, "NONE", ""))
        for samples in parts:
            whole = np.round(mute_key_tones(samples, sample_rate) * 32768).clip(-32768, 32767)
            file.writeframes(whole.astype(np.int16).tobytes())
    return buffer.getvalue()
