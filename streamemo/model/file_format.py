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
from streamemo.model.migrations import VERSION, migrate

FORMAT = "streamemo model"
_DTYPES = ("<f2", "<f4", "|b1")


class _NoClasses(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        raise ModelError(f"it would run Python code ({module}.{name}), which a model never does")


def write_model_file(model: object, path: Path) -> None:
    import joblib

    content = msgspec.to_builtins(model, enc_hook=_pack, builtin_types=[bytes])
    stored = {"format": FORMAT, "version": VERSION, "sha256": _digest(content), "model": content}
    buffer = io.BytesIO()
    joblib.dump(stored, buffer, protocol=4)
    write_whole(path, buffer.getvalue())


def parse_model_file[T](data: bytes, model_type: type[T]) -> T:
    """From a file of any released format. Damaged contents raise one of Python's own errors."""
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
    if not isinstance(version, int) or version < 1:
        raise ValueError("it has no valid format number")
    if version > VERSION:
        raise ModelError(
            f"its format ({version}) is newer than this streamemo's; upgrade streamemo"
        )
    if stored["sha256"] != _digest(stored["model"]):
        raise ValueError("its checksum is wrong")
    content = migrate(stored["model"], version)
    return msgspec.convert(content, model_type, dec_hook=_unpack_array, builtin_types=[bytes])


def _digest(content: object) -> str:
    return hashlib.sha256(msgspec.msgpack.encode(content)).hexdigest()


def _pack(value: Any) -> Any:
    if isinstance(value, np.generic):  # such as a parameter from np.linspace
        return value.item()
    if value.dtype.str not in _DTYPES:
        value = value.astype("<f4")
    return {"dtype": value.dtype.str, "shape": list(value.shape), "data": value.tobytes()}


def _unpack_array(_kind: type, packed: Any) -> np.ndarray:
    if packed["dtype"] not in _DTYPES:
        raise ValueError("an array has an unknown type")
    return np.frombuffer(packed["data"], packed["dtype"]).reshape(packed["shape"])
