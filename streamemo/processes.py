"""What the monitor's child processes have in common."""

import os
import signal
import sys
from multiprocessing import resource_tracker

# Workers come after the receiving process, so that overload is met by the shedding rule and not by
# lost packets. The console comes after them, so that a large search costs no call its analysis.
# Transcription is last, but not so far behind that any other program would starve it.
WORKER_NICENESS, CONSOLE_NICENESS, WORDS_NICENESS = 2, 7, 10


def hold_signals() -> None:
    """A process inherits this thread's mask, so Ctrl-C cannot catch a child while it starts."""
    if sys.platform != "win32":
        resource_tracker.ensure_running()  # starting it would undo the mask
        signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGHUP))


def give_way(niceness: int) -> None:
    """In a child. Its parent finishes the streams first, and then ends it."""
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, signal.SIG_IGN)
    if sys.platform != "win32":
        os.nice(niceness)
