"""Run a graph that is built once, and then kept in the cache."""

import contextlib
import zlib
from collections.abc import Callable
from typing import Any

from streamemo.files import cache_folder, write_whole


def cached_graph(stem: str, build: Callable[[], bytes]) -> bytes:
    """Its file is named by its checksum: with damaged weights it would still run."""
    for path in cache_folder().glob(f"{stem}-*.onnx"):
        with contextlib.suppress(OSError):
            graph = path.read_bytes()
            if path.stem == f"{stem}-{zlib.crc32(graph):08x}":
                return graph
    graph = build()
    write_whole(cache_folder() / f"{stem}-{zlib.crc32(graph):08x}.onnx", graph, private=False)
    return graph


def open_session(graph: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # calls run side by side instead
    options.enable_mem_pattern = False  # it would keep a plan for each length of input
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
