"""Keep the dashboard on the terminal, in a thread that a stalled terminal can block harmlessly."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime

from rich.console import Console
from rich.live import Live
from rich.text import Text

from streamemo.calls.call_table import CallTable
from streamemo.calls.stream_record import StreamRecord
from streamemo.events import Alert, AlertEnd, Event, Notice
from streamemo.status import Meter
from streamemo.views.dashboard.keyboard import keyboard
from streamemo.views.dashboard.layout import Row, draw, rank

FRAME_S, BUSY_FRAME_S = 0.125, 0.5
FEW_STREAMS, BUSY_STREAMS = 4, 20
MOST_RECENT = 60
_MOVES = {"up": -1, "down": 1, "page_up": -10, "page_down": 10}


class Dashboard:
    """A sink. Until a key picks a stream, the detail follows the most urgent one."""

    def __init__(
        self,
        caption: str,
        meters: Callable[[], Mapping[str, Meter]] = dict,
        reset_baseline: Callable[[str], None] | None = None,
    ) -> None:
        self.caption = caption
        self._table = CallTable(bounded=True)
        self._recent: deque[Event] = deque(maxlen=MOST_RECENT)
        self._meters = meters
        self._reset_baseline = reset_baseline
        self._lock = threading.Lock()
        self._rows: list[Row] = []
        self._selected: StreamRecord | None = None
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None
        self._restore = contextlib.ExitStack()

    def write(self, events: Sequence[Event]) -> None:
        with self._lock:
            for event in events:
                self._table.add(event)
                # With many calls, routine events would push the others out of sight at once.
                if len(self._table.live) <= FEW_STREAMS or isinstance(
                    event, Alert | AlertEnd | Notice
                ):
                    self._recent.append(event)

    def render(self, width: int, height: int, *, final: bool = False) -> Text:
        """The final picture has no keys and no empty lines."""
        keys = "↑↓ select  " + "b reset baseline  " * bool(self._reset_baseline) + "q quit"
        now, meters = datetime.now(UTC), self._meters()
        with self._lock:
            self._table.expire(now, meters)
            self._rows = rank(self._table, meters, now)
            footer = self.caption, "" if final else keys
            lines = draw(
                self._table, self._rows, self._recent, self._index(), footer, width, height
            )
        return Text("\n", no_wrap=True).join(line for line in lines if line or not final)

    def show(self, quit: Callable[[], None]) -> None:
        read_keys = self._restore.enter_context(keyboard())

        def run() -> None:
            console = Console()
            try:
                with Live(console=console, screen=True, auto_refresh=False) as live:
                    while not self._closing.is_set():
                        live.update(self.render(*console.size), refresh=True)
                        busy = len(self._table.live) > BUSY_STREAMS
                        for key in read_keys(BUSY_FRAME_S if busy else FRAME_S):
                            if key == "quit":
                                quit()
                            self.press(key)
                if self._recent:
                    console.print(self.render(console.width, console.height - 2, final=True))
            except OSError:  # the terminal has gone
                quit()

        self._thread = threading.Thread(target=run, daemon=True)
        self._thread.start()

    def press(self, key: str) -> None:
        if key == "escape":
            self._selected = None
        elif key in _MOVES and self._rows:
            index = min(max(self._index() + _MOVES[key], 0), len(self._rows) - 1)
            self._selected = self._rows[index].record
        elif key == "reset" and self._rows and self._reset_baseline:
            self._reset_baseline(self._rows[self._index()].record.first.stream or "")

    def close(self) -> None:
        self._closing.set()
        if self._thread:
            self._thread.join()
        self._restore.close()

    def _index(self) -> int:
        return next((n for n, row in enumerate(self._rows) if row.record is self._selected), 0)
