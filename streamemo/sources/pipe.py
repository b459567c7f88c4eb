"""Standard input or a named pipe as a source. Its first bytes say if it is audio or a capture."""

import contextlib
import threading
from concurrent.futures import Future
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from streamemo.sources.capture.pcap import CAPTURE_MAGIC
from streamemo.sources.frames import Emit
from streamemo.sources.options import FeedOptions
from streamemo.sources.recordings.bytestream import ByteStream, open_bytes
from streamemo.sources.recordings.source import RecordingSource
from streamemo.sources.source import Source, SourceKind

if TYPE_CHECKING:
    from streamemo.sources.capture.reader import CaptureReader


class PipeSource(Source):
    def __init__(self, path: Path | None, options: FeedOptions, name: str) -> None:
        """`path` None is standard input."""
        super().__init__(name, SourceKind.PIPE, path)
        self._path, self._options, self.is_paced = path, options, options.realtime
        self._capture: CaptureReader | None = None
        self._opened = contextlib.ExitStack()

    def holds_capture(self, timeout_s: float) -> bool:
        """False if its first bytes do not come in time."""
        with contextlib.suppress(OSError):  # `run` will tell of that
            return self._begun.result(timeout_s).peek(4) in CAPTURE_MAGIC
        return False

    def run(self, emit: Emit, stop: threading.Event) -> None:
        stream = self._begun.result()
        with self._opened:
            if stream.peek(4) not in CAPTURE_MAGIC:
                RecordingSource(self._path, self._options, self.name, stream).run(emit, stop)
                return
            from streamemo.sources.capture.reader import CaptureReader

            self.is_endless, self._capture = True, CaptureReader(self, self._options)
            self._capture.read(stream, emit, stop)

    def advice(self) -> list[str]:
        if self._capture:
            return self._capture.advice()
        return ["Check that the program before the pipe writes to it. tcpdump needs -U -w -."]

    @cached_property
    def _begun(self) -> Future[ByteStream]:
        """Its stream, once that has some bytes or has ended."""
        begun = Future[ByteStream]()

        def begin() -> None:
            try:
                stream = self._opened.enter_context(open_bytes(self._path))
                stream.peek(4)
                begun.set_result(stream)
            except OSError as error:
                begun.set_exception(error)

        threading.Thread(target=begin, daemon=True).start()
        return begun
