"""Mark the last streams of a file, so that its log shows whether it was read to the end."""

from msgspec.structs import replace

from streamemo.sources.frames import Close, Emit, Frame, Note


class LastCloses:
    """Passes a file's frames on, but holds back any `Close` until it is known what follows."""

    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._held: list[Frame] = []

    def __call__(self, frames: list[Frame]) -> None:
        frames = self._held + frames
        n_ready = len(frames)
        while n_ready and isinstance(frames[n_ready - 1], Close | Note):
            n_ready -= 1
        self._held = frames[n_ready:]
        self._emit(frames[:n_ready])

    def finish(self, is_whole: bool) -> None:
        self._emit([replace(f, is_last=is_whole) if type(f) is Close else f for f in self._held])
