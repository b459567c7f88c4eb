"""The start of Whisper's encoder as an ONNX graph, with its matrix products in int8.

Input `power` is a power spectrogram, (n_frames, n_bins), with n_frames a multiple of 4.
Outputs are `states` and `hidden`, of n_frames / 4 rows each: see `features/encoder.py`.
"""

import librosa
import numpy as np

from streamemo.arrays import Floats
from streamemo.features.onnx_graph import Graph

N_MELS, WIDTH, N_HEADS = 80, 384, 6
MOST_POSITIONS = 256
# Each block is scaled to this mean mel power, and floored this many decades below its peak.
# Whisper keeps 8 decades, but on a phone line the last two hold only the line.
MEAN_POWER, DECADES = 0.025, 6
# Not from 300 Hz: the little that a line lets through below that tells much about pitch.
PHONE_BAND_HZ = (80, 3560)


def mel_filters(sample_rate: int) -> Floats:
    """Whisper's, as (n_bins, 80). Its bins are 40 Hz wide, as are those of 25 ms at any rate."""
    filters: Floats = librosa.filters.mel(sr=16000, n_fft=400, n_mels=N_MELS).T
    filters = filters[: sample_rate // 80 + 1].copy()
    if sample_rate == 8000:  # lines differ at the edges of the band; voices should not seem to
        hz = 40 * np.arange(len(filters))
        filters[(hz < PHONE_BAND_HZ[0]) | (hz > PHONE_BAND_HZ[1])] = 0
    return filters


def build_graph(weights: dict[str, Floats], sample_rate: int, *, quantised: bool = True) -> bytes:
    graph = _Graph(weights, quantised)
    op = graph.op
    mel = op("MatMul", "power", mel_filters(sample_rate))
    scale = op("Div", np.float32(MEAN_POWER), op("Add", op("ReduceMean", mel), np.float32(1e-20)))
    mel = op("Mul", mel, scale)
    floor = op("Max", op("Mul", op("ReduceMax", mel), np.float32(10**-DECADES)), np.float32(1e-10))
    x = op("Log", op("Max", mel, floor))
    x = op("Add", op("Mul", x, np.float32(0.25 / np.log(10))), np.float32(1))

    convolved = graph.convolve(graph.convolve(x, "conv1", stride=1), "conv2", stride=2)
    positions = weights["embed_positions.weight"][:MOST_POSITIONS]
    x = op("Add", convolved, op("Slice", positions, [0], op("Shape", convolved, end=1)))
    x, _ = graph.attend(op("Unsqueeze", x, [0]), "layers.0")
    # Layer 2 hears pairs of frames averaged, which halves its cost and that of the product before
    # it. Its own last product is left out: the mean of a linear map tells nothing new.
    first_hidden = graph.halve(graph.expand(x, "layers.0")[0], 4 * WIDTH)
    contracted = graph.linear(first_hidden, *graph.affine("layers.0.fc2"))
    x, first_states = graph.attend(op("Add", graph.halve(x, WIDTH), contracted), "layers.1")
    second_hidden, second_states = graph.expand(x, "layers.1")

    states = op("Concat", graph.halve(convolved, WIDTH), first_states, second_states, axis=2)
    hidden = op("Concat", first_hidden, second_hidden, axis=2)
    return graph.serialise(
        "power", states=op("Squeeze", states, [0]), hidden=op("Squeeze", hidden, [0])
    )


class _Graph(Graph):
    def convolve(self, x: str, name: str, stride: int) -> str:
        """A convolution over three frames, as a matrix product so that it quantises too."""
        kernel = self.weights[f"{name}.weight"]
        n_frames = self.op("Squeeze", self.op("Shape", x, end=1))
        centres = self.op("Unsqueeze", self.op("Range", 0, n_frames, stride), [1])
        taps = self.op("Clip", self.op("Add", centres, [-1, 0, 1]), 0, self.op("Sub", n_frames, 1))
        x = self.op("Flatten", self.op("Gather", x, taps))
        return self.gelu(self.linear(x, kernel.T.reshape(-1, WIDTH), self.weights[f"{name}.bias"]))

    def attend(self, x: str, layer: str) -> tuple[str, str]:
        """The attention half of a layer: its output, and its normalised input."""
        parts = [f"{layer}.self_attn.{part}_proj" for part in "qkv"]
        packed, normalised = self._normalised_linear(x, f"{layer}.self_attn_layer_norm", *parts)
        mixed = self.attention(packed, WIDTH, N_HEADS)
        change = self.linear(mixed, *self.affine(f"{layer}.self_attn.out_proj"))
        return self.op("Add", x, change), normalised

    def expand(self, x: str, layer: str) -> tuple[str, str]:
        """The hidden units of a layer's feed-forward half, and its normalised input."""
        wide, normalised = self._normalised_linear(x, f"{layer}.final_layer_norm", f"{layer}.fc1")
        return self.gelu(wide), normalised

    def halve(self, x: str, width: int) -> str:
        pairs = self.op("Reshape", x, [-1, 2, width])
        return self.op("Unsqueeze", self.op("ReduceMean", pairs, axes=[1], keepdims=0), [0])

    def _normalised_linear(self, x: str, norm: str, *names: str) -> tuple[str, str]:
        """A few channels have huge gains. Sharing each between the input and the matrix, as
        SmoothQuant does (Xiao and others 2023), halves the variance of the rounding error."""
        normalised = self.op("LayerNormalization", x, np.ones(WIDTH, np.float32))
        gain, shift = self.weights[f"{norm}.weight"], self.weights[f"{norm}.bias"]
        matrix, bias = self.affine(*names)
        bias = (shift.astype(np.float64) @ matrix + bias).astype(np.float32)
        matrix = gain[:, None] * matrix
        share = (np.sqrt(np.square(matrix).mean(axis=1)) + np.float32(1e-4)) ** np.float32(0.6)
        scaled = self.op("Mul", normalised, share)
        return self.linear(scaled, matrix / share[:, None], bias), normalised
