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
from streamemo.events import Alert, AlertEnd, Cue, Event, Notice
from streamemo.status import Meter
from streamemo.views.dashboard.keyboard import keyboard
from streamemo.views.dashboard.layout import Picture, draw
from streamemo.views.dashboard.rows import Row, rank

FRAME_S, BUSY_FRAME_S = 0.125, 0.5
FEW_STREAMS, BUSY_STREAMS = 4, 20
MOST_RECENT = 60
LONGEST_SEARCH = 40
LINES_AFTER_DEMO = 6
_MOVES = {"up": -1, "k": -1, "down": 1, "j": 1, "page_up": -10, "page_down": 10}


class Dashboard:
    """A sink. Until a key picks a call, the detail follows the most urgent one.

    `subtitle` gives the words that are being spoken so many seconds into a call, by its name.
    """

    def __init__(
        self,
        caption: str,
        meters: Callable[[], Mapping[str, Meter]] = dict,
        reset_baseline: Callable[[str], None] | None = None,
        subtitle: Callable[[str, float], str] | None = None,
    ) -> None:
        self.caption = caption
        self._table = CallTable(bounded=True)
        self._recent: deque[tuple[Event, StreamRecord | None]] = deque(maxlen=MOST_RECENT)
        self._meters = meters
        self._reset_baseline, self._subtitle = reset_baseline, subtitle
        self._search, self._is_typing = "", False
        self._lock = threading.Lock()
        self._rows: list[Row] = []
        self._selected: StreamRecord | None = None
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None
        self._restore = contextlib.ExitStack()

    def write(self, events: Sequence[Event]) -> None:
        with self._lock:
            for event in events:
                record = self._table.add(event)
                if record and record.is_left_out and not isinstance(event, Notice):
                    continue
                # With many calls, routine events would push the others out of sight at once.
                if len(self._table.live) <= FEW_STREAMS or isinstance(
                    event, Alert | AlertEnd | Cue | Notice
                ):
                    self._recent.append((event, record))

    def render(self, width: int, height: int, *, final: bool = False) -> Text:
        """The final picture has no keys and no empty lines."""
        now, meters = datetime.now(UTC), self._meters()
        with self._lock:
            self._table.expire(now, meters)
            all_rows, search = rank(self._table, meters, now), self._search
            self._rows = [row for row in all_rows if row.matches(search)] if search else all_rows
            row_of = {stream: row for row in self._rows for stream in row.call.streams}
            recent = [
                (event, row_of.get(record) if record else None)
                for event, record in self._recent
                if not search or record is None or record in row_of
            ]
            subtitle = None
            if self._subtitle and not final:
                subtitle = "".join(self._subtitle(r.call.name, r.position_s) for r in all_rows[:1])
            footer = (self.caption, "") if final else self._footer()
            picture = Picture(
                self._table, all_rows, self._rows, self._index(), recent, search, subtitle, footer
            )
            lines = draw(picture, width, height)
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
                            if key in ("q", "Q") and not self._is_typing:
                                quit()
                            self.press(key)
                if self._recent:
                    height = console.height - (LINES_AFTER_DEMO if self._subtitle else 2)
                    console.print(self.render(console.width, height, final=True))
            except OSError:  # the terminal has gone
                quit()

        self._thread = threading.Thread(target=run, daemon=True)
        self._thread.start()

    def press(self, key: str) -> None:
        """A key is a character or, if it is longer, a name."""
        if key == "escape":
            self._selected, self._search, self._is_typing = None, "", False
        elif self._is_typing and key in ("enter", "backspace"):
            self._is_typing = key == "backspace"
            self._search = self._search[:-1] if self._is_typing else self._search
        elif self._is_typing and len(key) == 1:
            self._search = (self._search + key)[:LONGEST_SEARCH]
        elif key == "/":
            self._is_typing = True
        elif key in _MOVES and self._rows:
            index = min(max(self._index() + _MOVES[key], 0), len(self._rows) - 1)
            self._selected = self._rows[index].record
        elif key in ("b", "r") and self._rows and self._reset_baseline:
            self._reset_baseline(self._rows[self._index()].record.first.stream or "")

    def close(self) -> None:
        self._closing.set()
        if self._thread:
            self._thread.join()
        self._restore.close()

    def _footer(self) -> tuple[str, str]:
        if self._is_typing:
            return f"filter: {self._search}▏", "Enter keep  Esc clear"
        if self._search:
            return f"filter: {self._search}", "↑↓ select  / change  Esc clear  q quit"
        relearn = "b relearn voice  " * bool(self._reset_baseline and not self._subtitle)
        return self.caption, f"↑↓ select  / filter  {relearn}q quit"

    def _index(self) -> int:
        return next(
            (n for n, row in enumerate(self._rows) if self._selected in row.call.streams), 0
        )
