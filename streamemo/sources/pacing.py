"""Play recorded audio at the speed at which it was spoken."""

import time
from threading import Event

from streamemo.sources.frames import Audio, Emit, Frame, Open

STEP_S = 0.02


class Pacer:
    def __init__(self, stop: Event) -> None:
        self._stop = stop
        self._began = time.monotonic()

    def wait_until(self, position_s: float) -> None:
        self._stop.wait(self._began + position_s - time.monotonic())


def paced(emit: Emit, stop: Event) -> Emit:
    """Hold back the frames of a file or pipe until their time. Its first channel is the clock."""
    pacer, position_s = Pacer(stop), 0.0
    clock: Open | None = None

    def emit_on_time(frames: list[Frame]) -> None:
        nonlocal clock, position_s
        clock = next((frame for frame in frames if isinstance(frame, Open)), clock)
        for frame in frames:
            if clock and isinstance(frame, Audio) and frame.stream == clock.stream:
                position_s += clock.format.duration_s(frame.data)
        pacer.wait_until(position_s)
        emit(frames)

    return emit_on_time
