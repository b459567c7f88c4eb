"""The bounded queue of commands that wait for one worker."""

import threading
import time

from streamemo.runner.commands import Batch, Command
from streamemo.sources.frames import Audio

RECORDED_BYTES = 1 << 20  # with this much waiting, files and pipes wait too
LIVE_BYTES = 64 << 20  # with this much, live audio is dropped
COMMAND_BYTES = 150  # what a command costs in memory besides its audio
IDLE_S = 0.05


class WorkerQueue:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._commands: list[Command] = []
        self._n_bytes = 0
        self._live_since_s: float | None = None
        self._finishing = False

    @property
    def is_full(self) -> bool:
        return self._n_bytes > LIVE_BYTES

    def put(self, commands: list[Command], *, is_live: bool) -> None:
        """Never waits."""
        n_audio_bytes = sum([len(command.data) for command in commands if type(command) is Audio])
        with self._changed:
            self._commands += commands
            self._n_bytes += n_audio_bytes + COMMAND_BYTES * len(commands)
            if is_live and self._live_since_s is None:
                self._live_since_s = time.monotonic()
            self._changed.notify_all()

    def wait_for_room(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._n_bytes < RECORDED_BYTES or self._finishing)

    def take(self) -> tuple[Batch, float | None] | None:
        """All that waits, which after `IDLE_S` may be nothing, and when its first live audio came.

        None once the queue is finished and empty.
        """
        with self._changed:
            self._changed.wait_for(lambda: self._commands or self._finishing, IDLE_S)
            if self._finishing and not self._commands:
                return None
            taken = Batch(self._commands, time.monotonic()), self._live_since_s
            self._commands, self._n_bytes, self._live_since_s = [], 0, None
            self._changed.notify_all()
        return taken

    def finish(self) -> None:
        with self._changed:
            self._finishing = True
            self._changed.notify_all()
