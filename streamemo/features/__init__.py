"""One vector for each utterance, computed while its audio arrives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from streamemo.arrays import Floats
from streamemo.errors import ModelError
from streamemo.features import encoder, prosodic
from streamemo.features.alignment import Aligned

SAMPLE_RATES = (8000, 16000)


class Extractor(Protocol):
    """Serves one utterance. The result depends neither on chunk sizes nor on level."""

    def feed(self, samples: Floats) -> None: ...

    def finish(self) -> Floats: ...


@dataclass(frozen=True)
class FeatureKind:
    """All that the rest of the program needs to know about one kind of features."""

    names: tuple[str, ...]  # one for each feature; the part before the first dot is its family
    make_extractor: Callable[[int], Extractor]  # from the sample rate
    dtype: type[np.floating] = np.float32  # for storing many rows
    suits_network: bool = False  # whether a tree does better with a network after them
    stride_s: float = (
        0.0  # the step between its frames, if that is so long that their place matters
    )


KINDS = {
    # The encoder's int8 products round far more than float16 does.
    "encoder": FeatureKind(
        encoder.NAMES,
        encoder.EncoderExtractor,
        np.float16,
        suits_network=True,
        stride_s=encoder.STRIDE_S,
    ),
    "is09": FeatureKind(prosodic.IS09_NAMES, partial(prosodic.ContourExtractor, prosodic.is09)),
    "mfcc14": FeatureKind(
        prosodic.MFCC14_NAMES, partial(prosodic.ContourExtractor, prosodic.mfcc14)
    ),
}


@dataclass(frozen=True)
class FeatureSet:
    """A kind of features, at a sample rate."""

    name: str = "encoder"
    sample_rate: int = 8000
    aligned: bool = True  # whether frames with a long stride are placed by the sound itself

    def __post_init__(self) -> None:
        if self.name not in KINDS:
            raise ModelError(f"unknown features {self.name!r}: use {', '.join(KINDS)}")
        if self.sample_rate not in SAMPLE_RATES:
            raise ModelError(f"features are made at 8000 or 16000 Hz, not {self.sample_rate}")

    @property
    def kind(self) -> FeatureKind:
        return KINDS[self.name]

    @property
    def names(self) -> tuple[str, ...]:
        return self.kind.names

    def make_extractor(self) -> Extractor:
        extractor, stride_s = self.kind.make_extractor(self.sample_rate), self.kind.stride_s
        return (
            Aligned(extractor, self.sample_rate, stride_s)
            if self.aligned and stride_s
            else extractor
        )

    def prepare(self) -> None:
        """Load what all extractors share, which may need a download, so that it fails now."""
        self.make_extractor()
