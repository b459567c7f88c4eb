"""Fetch and check the tensors that the encoder uses."""

import hashlib
import os
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open

from streamemo.arrays import Floats
from streamemo.errors import ModelError
from streamemo.hub import fetch

REPOSITORY, FILE = "openai/whisper-tiny", "model.safetensors"
REVISION = "169d4a4341b33bc18d8881c4b69c2e104e1cc0af"
FOLDER_VARIABLE = "STREAMEMO_ENCODER_DIR"
SHA256 = "ef1bd6c84e8f2da69627c1569a92a8690103bdeb08369ca509dbf6881117fc15"
_PREFIX = "model.encoder."
_USED = ("conv1.", "conv2.", "embed_positions.", "layers.0.", "layers.1.")
_WAYS_OUT = (
    f"put {FILE} from {REPOSITORY} in a folder and add --encoder-dir FOLDER, "
    "or use --model classic, which needs no download"
)


def load_weights() -> dict[str, Floats]:
    """From the folder that the user named, or else from the Hugging Face hub."""
    folder = os.environ.get(FOLDER_VARIABLE)
    path = Path(folder, FILE) if folder else _download()
    try:
        with safe_open(path, "np") as file:
            names = sorted(name.removeprefix(_PREFIX) for name in file.keys())  # noqa: SIM118
            weights = {n: file.get_tensor(_PREFIX + n) for n in names if n.startswith(_USED)}
    except (OSError, SafetensorError, TypeError) as error:
        raise ModelError(f"cannot read the encoder's weights in {path}: {_WAYS_OUT}") from error
    if checksum(weights) != SHA256:
        raise ModelError(f"{path} fails its checksum, so it is not {REPOSITORY}: {_WAYS_OUT}")
    return weights


def checksum(weights: dict[str, Floats]) -> str:
    digest = hashlib.sha256()
    for name, tensor in weights.items():
        digest.update(name.encode() + np.asarray(tensor, "<f4").tobytes())
    return digest.hexdigest()


def _download() -> Path:
    try:
        return fetch(REPOSITORY, FILE, REVISION)
    except ModelError as error:
        raise ModelError(f"cannot download the encoder ({error}): {_WAYS_OUT}") from error
