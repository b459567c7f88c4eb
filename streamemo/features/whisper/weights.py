"""Fetch and check the tensors that the encoder uses."""

import hashlib
import logging
import os
import threading
from concurrent.futures import Future
from pathlib import Path

import huggingface_hub
import numpy as np
from safetensors import SafetensorError, safe_open

from streamemo.arrays import Floats
from streamemo.errors import ModelError

REPOSITORY, FILE = "openai/whisper-tiny", "model.safetensors"
REVISION = "169d4a4341b33bc18d8881c4b69c2e104e1cc0af"
FOLDER_VARIABLE = "STREAMEMO_ENCODER_DIR"
SHA256 = "ef1bd6c84e8f2da69627c1569a92a8690103bdeb08369ca509dbf6881117fc15"
REACH_S = 15.0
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
    cached = huggingface_hub.try_to_load_from_cache(REPOSITORY, FILE, revision=REVISION)
    if isinstance(cached, str):
        return Path(cached)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        _reach_hub()
        return Path(huggingface_hub.hf_hub_download(REPOSITORY, FILE, revision=REVISION))
    except Exception as error:  # the client raises its own errors and those of its HTTP library
        raise ModelError(
            f"cannot download the encoder ({type(error).__name__}): {_WAYS_OUT}"
        ) from error


def _reach_hub() -> None:
    """Fail within `REACH_S`. With no network, the download itself retries for minutes."""
    outcome: Future[object] = Future()

    def ask() -> None:
        try:
            url = huggingface_hub.hf_hub_url(REPOSITORY, FILE, revision=REVISION)
            outcome.set_result(huggingface_hub.get_hf_file_metadata(url, timeout=REACH_S))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=ask, daemon=True).start()
    outcome.result(REACH_S)
