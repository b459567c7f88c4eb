"""Read single keys from the terminal itself, since standard input may be carrying audio."""

import contextlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

ReadKeys = Callable[[float], list[str]]  # waits up to that many seconds
_NAMES = {  # any other key is known by its character
    **{"\x1b[A": "up", "\x1bOA": "up", "\x1b[B": "down", "\x1bOB": "down"},
    **{"\x1b[5~": "page_up", "\x1b[6~": "page_down", "\x1b": "escape"},
    **{"\r": "enter", "\n": "enter", "\x7f": "backspace", "\b": "backspace"},
}
_WINDOWS_KEYS = {"H": "\x1b[A", "P": "\x1b[B", "I": "\x1b[5~", "Q": "\x1b[6~"}  # after "\xe0"


def _named(typed: str) -> list[str]:
    keys = re.findall(r"\x1b[\[O][\d;]*.|.", typed, re.S)
    return [_NAMES.get(key, key) for key in keys if key in _NAMES or key.isprintable()]


def _no_keys(timeout_s: float) -> list[str]:
    time.sleep(timeout_s)
    return []


if sys.platform == "win32":
    import msvcrt

    @contextlib.contextmanager
    def keyboard() -> Iterator[ReadKeys]:
        def read(timeout_s: float) -> list[str]:
            time.sleep(timeout_s)
            typed = ""
            while msvcrt.kbhit():
                key = msvcrt.getwch()
                typed += _WINDOWS_KEYS.get(msvcrt.getwch(), "") if key == "\xe0" else key
            return _named(typed)

        yield read

else:
    import select
    import termios
    import tty

    @contextlib.contextmanager
    def keyboard() -> Iterator[ReadKeys]:
        with contextlib.ExitStack() as stack:
            try:
                terminal = os.open(os.ttyname(sys.stdout.fileno()), os.O_RDONLY | os.O_NOCTTY)
                stack.callback(os.close, terminal)
                stack.enter_context(contextlib.suppress(termios.error))  # it may have hung up
                settings = termios.tcgetattr(terminal)
                stack.callback(termios.tcsetattr, terminal, termios.TCSANOW, _cooked(settings))
                tty.setcbreak(terminal, termios.TCSANOW)
            except OSError, termios.error:
                terminal = -1

            def read(timeout_s: float) -> list[str]:
                if terminal < 0 or not select.select([terminal], [], [], timeout_s)[0]:
                    return _no_keys(timeout_s * (terminal < 0))
                return _named(os.read(terminal, 256).decode(errors="ignore")) or _no_keys(timeout_s)

            yield read

    def _cooked(settings: list[Any]) -> list[Any]:
        """ffmpeg, piping to us, may have turned echo off before we looked; it must come back on."""
        settings[3] |= termios.ECHO | termios.ICANON | termios.IEXTEN
        settings[0] |= termios.ICRNL
        return settings
