"""A sentence's meaning as a unit vector, by a multilingual MiniLM (Reimers and Gurevych 2020)."""

import json
import os
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from streamemo.arrays import Floats
from streamemo.errors import ModelError, import_extra
from streamemo.features.onnx_session import cached_graph, open_session
from streamemo.hub import fetch

REPOSITORY = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
WEIGHTS, PIECES = "model.safetensors", "sentencepiece.bpe.model"
FOLDER_VARIABLE = "STREAMEMO_CUE_ENCODER_DIR"
CRC32 = 2214137395  # of all but the word vectors
GRAPH_VERSION = 1
WIDTH, N_HEADS, N_LAYERS, MOST_TOKENS = 384, 12, 12, 128
START, END, UNKNOWN = 0, 2, 3  # the model's own ids. Its others are one above SentencePiece's
_WORDS = "embeddings.word_embeddings.weight"
_WAY_OUT = f"put {WEIGHTS} and {PIECES} from {REPOSITORY} in a folder, and add --cue-encoder-dir"


class SentenceEncoder:
    """Word vectors are most of the model, so they stay on disk and are looked up there.

    Mapping the file would do that too, but each page that was touched would then count as memory.
    """

    def __init__(self) -> None:
        sentencepiece = import_extra("sentencepiece", "words", "finding cues")
        self._path, pieces = find_files()
        try:
            self._pieces = sentencepiece.SentencePieceProcessor(str(pieces))
            graph = cached_graph(f"minilm-v{GRAPH_VERSION}", self._build)
            self._words_at = _offset(self._path, _WORDS)
        except (OSError, KeyError, ValueError, MemoryError, RuntimeError, SafetensorError) as error:
            folder = self._path.parent
            raise ModelError(f"cannot read the cue encoder in {folder}: {_WAY_OUT}") from error
        self._session = open_session(graph)

    def __call__(self, sentence: str) -> Floats:
        pieces = self._pieces.encode(sentence)[: MOST_TOKENS - 2]
        ids = [START, *[piece + 1 if piece else UNKNOWN for piece in pieces], END]
        places = [self._words_at + 4 * WIDTH * id_ for id_ in ids]
        words = np.stack([np.fromfile(self._path, "<f4", WIDTH, offset=at) for at in places])
        mean: Floats = self._session.run(("states",), {"words": words})[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)

    def _build(self) -> bytes:
        from streamemo.features.onnx_graph import Graph

        with safe_open(self._path, "np") as file:
            weights = {name: file.get_tensor(name) for name in sorted(set(file.keys()) - {_WORDS})}
        if zlib.crc32(b"".join(weights.values())) != CRC32:
            raise ModelError(f"the cue encoder fails its checksum: {_WAY_OUT}")
        graph = Graph(weights)
        op = graph.op

        def add_and_normalise(x: str, change: Any, name: str) -> str:
            gain, shift = (weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
            return op("LayerNormalization", op("Add", x, change), gain, shift, epsilon=1e-12)

        def dense(x: str, name: str) -> str:
            return graph.linear(x, *graph.affine(f"{name}.dense"))

        positions = weights["embeddings.position_embeddings.weight"][:MOST_TOKENS]
        positions = positions + weights["embeddings.token_type_embeddings.weight"][0]
        used = op("Slice", positions, [0], op("Shape", "words", end=1))
        x = add_and_normalise(op("Unsqueeze", "words", [0]), used, "embeddings")
        for layer in [f"encoder.layer.{number}" for number in range(N_LAYERS)]:
            parts = [f"{layer}.attention.self.{part}" for part in ("query", "key", "value")]
            mixed = graph.attention(graph.linear(x, *graph.affine(*parts)), WIDTH, N_HEADS)
            name = f"{layer}.attention.output"
            x = add_and_normalise(x, dense(mixed, name), name)
            hidden = graph.gelu(dense(x, f"{layer}.intermediate"))
            x = add_and_normalise(x, dense(hidden, f"{layer}.output"), f"{layer}.output")
        return graph.serialise("words", states=x)


@cache
def load_sentence_encoder() -> SentenceEncoder:
    return SentenceEncoder()


def find_files(tell: Callable[[str], None] = lambda _: None) -> list[Path]:
    """In the folder that the user named, or else from the Hugging Face hub."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        return [Path(folder, file) for file in (WEIGHTS, PIECES)]
    try:
        return [fetch(REPOSITORY, file, REVISION, tell) for file in (WEIGHTS, PIECES)]
    except ModelError as error:
        raise ModelError(f"cannot download the cue encoder ({error}): {_WAY_OUT}") from error


def _offset(path: Path, name: str) -> int:
    """Of a tensor in a safetensors file, which begins with the length of its JSON header."""
    with path.open("rb") as file:
        n_bytes = int.from_bytes(file.read(8), "little")
        return int(8 + n_bytes + json.loads(file.read(n_bytes))[name]["data_offsets"][0])
