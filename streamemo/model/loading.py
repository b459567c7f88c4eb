"""The model file: a joblib file that holds built-in types only, so loading it never runs code."""

import hashlib
import io
import pickle
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from streamemo.errors import ModelError
from streamemo.files import write_whole
from streamemo.model.model import Model
from streamemo.model.tree import Tree

FORMAT, VERSION = "streamemo model", 1
BUNDLED = ("default", "classic")
LARGEST_BYTES = 500_000_000
_DTYPES = ("<f2", "<f4", "|b1")


class _NoClasses(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise ModelError(f"it would run Python code ({module}.{name}), which a model never does")


def save_model(model: Model, path: str | Path) -> None:
    import joblib

    content = msgspec.to_builtins(model, enc_hook=_pack_array, builtin_types=[bytes])
    stored = {"format": FORMAT, "version": VERSION, "sha256": _digest(content), "model": content}
    buffer = io.BytesIO()
    joblib.dump(stored, buffer, protocol=4)
    write_whole(Path(path), buffer.getvalue())


def load_model(name_or_path: str | Path = "default") -> Model:
    """Load `default`, `classic` or a model file."""
    path = bundled_path(name_or_path) if name_or_path in BUNDLED else Path(name_or_path)
    try:
        with path.open("rb") as file:
            data = file.read(min(path.stat().st_size or LARGEST_BYTES, LARGEST_BYTES))
        return _parse(data)
    except OSError as error:
        fix = f"name a model file, or one of {', '.join(BUNDLED)}"
        raise ModelError(f"cannot read the model {path}: {error.strerror}; {fix}") from error
    except ModelError as error:
        raise ModelError(f"cannot use {path}: {error}") from error


def bundled_path(name: str | Path) -> Path:
    """A wheel has the models inside the package, and a checkout beside it."""
    package = Path(__file__).parent.parent
    home = package if (package / "models").is_dir() else package.parent
    return home / "models" / f"{name}.joblib"


def _parse(data: bytes) -> Model:
    try:
        stored = _NoClasses(io.BytesIO(data)).load()
    except ModelError:
        raise
    except Exception as error:  # damaged pickles raise nearly anything
        if FORMAT.encode() in data[:100]:
            raise ModelError("the model file is truncated or damaged; copy it again") from error
        stored = None
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise ModelError("it is not a streamemo model; make one with `streamemo train`")
    version = stored.get("version")
    if isinstance(version, int) and version > VERSION:
        raise ModelError(
            f"its format ({version}) is newer than this streamemo's; upgrade streamemo"
        )
    try:
        model = msgspec.convert(
            stored["model"], Model, dec_hook=_unpack_array, builtin_types=[bytes]
        )
        if version != VERSION or stored["sha256"] != _digest(stored["model"]):
            raise ValueError("its checksum is wrong")
        _check(model)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise ModelError(f"the model file is damaged ({error}); copy it again") from error
    return model


def _check(model: Model) -> None:
    """Classify once, so that parts that do not fit together fail now and not during a call."""
    features = np.zeros((1, len(model.features.names)), np.float32)
    inputs = model.classifier.projection(features)
    trees: list[Tree] = [model.classifier.tree]
    model.is_speech(features)
    if model.voices:
        model.voices.identify(features)
        trees.append(model.voices.tree)
    for tree in trees:
        chances = tree.probabilities(inputs)[0]
        if not abs(chances.sum() - 1) < 1e-3 or not (chances * model.priors).sum() > 0:
            raise ValueError("its probabilities do not sum to 1")


def _digest(content: object) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(content)).hexdigest()


def _pack_array(array: Any) -> dict[str, Any]:
    if array.dtype.str not in _DTYPES:
        array = array.astype("<f4")
    return {"dtype": array.dtype.str, "shape": list(array.shape), "data": array.tobytes()}


def _unpack_array(_kind: type, packed: Any) -> np.ndarray:
    if packed["dtype"] not in _DTYPES:
        raise ValueError("an array has an unknown type")
    return np.frombuffer(packed["data"], packed["dtype"]).reshape(packed["shape"])
