"""The `encoder` features: statistics of the first two layers of Whisper-tiny.

For the convolutions' output, and the normalised states after layer 1 and after layer 2's attention:
mean, deviation and trend over time. For the feed-forward units of both layers: the mean, and the
peak in a block.
"""

from functools import cache

import numpy as np

from streamemo.arrays import Floats
from streamemo.features.contours import power_spectrum
from streamemo.features.framing import HOP_S, WINDOW_S, Blocks
from streamemo.features.onnx_session import cached_graph, open_session

GRAPH_VERSION = 3  # a change to the graph changes the features, and so the model format too
BLOCK_FRAMES, SPARE_FRAMES = 200, 60
FRAMES_PER_STATE = 4
STRIDE_S = FRAMES_PER_STATE * HOP_S
_STATES = ("convolved", "layer1", "layer2")
NAMES = (
    *(f"{s}.{stat}{i}" for stat in ("mean", "std", "trend") for s in _STATES for i in range(384)),
    *(f"hidden{n}.{stat}{i}" for stat in ("mean", "peak") for n in "12" for i in range(1536)),
)


class Encoder:
    """Shared by all streams. Frames of audio in; states and pooled hidden units out."""

    def __init__(self, graph: bytes, sample_rate: int) -> None:
        self._session = open_session(graph)
        self.frame_size, self.hop = round(WINDOW_S * sample_rate), round(HOP_S * sample_rate)
        self._window = np.hanning(self.frame_size + 1)[:-1].astype(np.float32)

    def __call__(self, frames: Floats) -> tuple[Floats, Floats]:
        frames = frames[: len(frames) - len(frames) % FRAMES_PER_STATE]
        power = power_spectrum(frames, self._window, self.frame_size)
        states, hidden = self._session.run(("states", "hidden"), {"power": power})
        # ONNX Runtime takes ten times as long as NumPy to find the peaks.
        return states, np.concatenate((hidden.sum(0) / len(hidden), hidden.max(0)))


@cache
def load_encoder(sample_rate: int) -> Encoder:
    def build() -> bytes:
        from streamemo.features.whisper.graph import build_graph
        from streamemo.features.whisper.weights import load_weights

        return build_graph(load_weights(), sample_rate)

    graph = cached_graph(f"whisper-tiny-{sample_rate}-v{GRAPH_VERSION}", build)
    return Encoder(graph, sample_rate)


class EncoderExtractor:
    """Encodes each block of two seconds as soon as it has arrived."""

    def __init__(self, sample_rate: int) -> None:
        self._encoder = encoder = load_encoder(sample_rate)
        self._blocks = Blocks(encoder.frame_size, encoder.hop, BLOCK_FRAMES, SPARE_FRAMES)
        self._done: list[tuple[Floats, Floats]] = []

    def feed(self, samples: Floats) -> None:
        self._done.extend(map(self._encoder, self._blocks.feed(samples)))

    def finish(self) -> Floats:
        self._done.append(self._encoder(self._blocks.rest()))
        states = np.concatenate([states for states, _ in self._done])
        n = len(states)
        hidden = sum(len(block) / n * pooled for block, pooled in self._done)
        mean = states.sum(0) / n
        states -= mean
        deviation = np.sqrt(np.einsum("ij,ij->j", states, states) / n)
        trend = np.arange(1 - n, n, 2, dtype=np.float32) @ states / n**2
        return np.concatenate((mean, deviation, trend, hidden))
