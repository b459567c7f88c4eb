"""One vector for each utterance, computed while its audio arrives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from streamemo.arrays import Floats
from streamemo.errors import ModelError
from streamemo.features import encoder, prosodic

NAMES = {"encoder": encoder.NAMES, "is09": prosodic.IS09_NAMES, "mfcc14": prosodic.MFCC14_NAMES}
SAMPLE_RATES = (8000, 16000)


class Extractor(Protocol):
    """Serves one utterance. The result depends neither on chunk sizes nor on level."""

    def feed(self, samples: Floats) -> None: ...

    def finish(self) -> Floats: ...


@dataclass(frozen=True)
class FeatureSet:
    name: str = "encoder"
    sample_rate: int = 8000

    def __post_init__(self) -> None:
        if self.name not in NAMES:
            raise ModelError(f"unknown features {self.name!r}: use {', '.join(NAMES)}")
        if self.sample_rate not in SAMPLE_RATES:
            raise ModelError(f"features are made at 8000 or 16000 Hz, not {self.sample_rate}")

    @property
    def names(self) -> tuple[str, ...]:
        """One for each feature. The part before the first dot is its family."""
        return NAMES[self.name]

    @property
    def dtype(self) -> type[np.floating]:
        """For storing many rows. The encoder's int8 products round far more than float16 does."""
        return np.float16 if self.name == "encoder" else np.float32

    def prepare(self) -> Callable[[], Extractor]:
        """Load what the extractors share, downloading it the first time; return their maker."""
        if self.name == "encoder":
            return partial(encoder.EncoderExtractor, encoder.load_encoder(self.sample_rate))
        summarise = prosodic.is09 if self.name == "is09" else prosodic.mfcc14
        return partial(prosodic.ContourExtractor, self.sample_rate, summarise)
