"""Draw the calls as lines of text. Outside text is only ever appended, never parsed as markup."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from streamemo.calls.call_table import CallTable
from streamemo.calls.stream_record import StreamRecord
from streamemo.calls.unanalysed_time import UNANALYSED, describe_unanalysed
from streamemo.events import Event, StreamStart
from streamemo.status import Meter
from streamemo.text import clock, count, printable
from streamemo.views.event_text import describe, describe_emotion, stream_label, time_of_day
from streamemo.views.timeline import style_of, timeline

ALARM = "bold white on red"
QUIETEST_DB = -60.0
METER_CELLS = 5
MOST_BARS = 12
ROW_CELL_S = 2.0
POOR_LOSS = 0.005


@dataclass(frozen=True)
class Row:
    record: StreamRecord
    position_s: float
    meter: Meter | None

    @property
    def alerting(self) -> bool:
        return self.record.is_alerting(self.position_s)

    @property
    def is_stopped(self) -> bool:
        """Whether it is live, but not being analysed just now."""
        return self.record.is_live and self.record.coverage.stopped_at_s is not None

    @property
    def gap(self) -> str:
        """How much of it was not analysed, if that is worth telling."""
        return describe_unanalysed(self.record.coverage.unanalysed_s(self.position_s))


def rank(table: CallTable, meters: Mapping[str, Meter], now: datetime) -> list[Row]:
    """Live streams, most urgent first, then those that ended, any with alerts first."""
    rows = []
    for record in table.live.values():
        meter = meters.get(record.first.stream or "")
        position_s = meter.position_s if meter else record.position_s + record.silent_s(now)
        rows.append(Row(record, position_s, meter))
    # Anger is taken in whole seconds, so that calm calls keep their places.
    rows.sort(
        key=lambda r: (
            not r.alerting,
            -int(r.record.recent_anger_s(r.position_s)),
            not r.is_stopped,
            not r.record.is_analysed,
        )
    )
    ended = sorted(table.ended, key=lambda record: (not record.alerts, not record.is_analysed))
    return rows + [Row(record, record.position_s, None) for record in ended]


def draw(
    table: CallTable,
    rows: list[Row],
    recent: Iterable[Event],
    selected: int,
    footer: tuple[str, str],
    width: int,
    height: int,
) -> list[Text]:
    """Exactly `height` lines. `footer` is its left and right text."""
    chosen = rows[selected] if rows else None
    detail = _detail(chosen, width) if chosen and height >= 16 else []
    n_free = height - 4 - len(detail)
    n_rows = max(min(len(rows), n_free - max(n_free // 5, 3)), 1)
    top = max(min(selected - n_rows // 2, len(rows) - n_rows), 0)
    names = max(
        (cell_len(stream_label(row.record.first)) for row in rows[top : top + n_rows]), default=0
    )
    columns = _Columns(width, names)
    lines = [_totals(table, rows, top, n_rows), columns.heading()]
    lines += [columns.row(row, row is chosen) for row in rows[top : top + n_rows]]
    lines += detail if rows else [Text("  No streams yet", "dim")]
    lines.append(_rule("Recent", width))
    for event in list(recent)[-max(n_free - n_rows, 1) :]:
        name = _fit(stream_label(event), min(columns.name, cell_len(stream_label(event))))
        lines.append(Text.assemble((f"{time_of_day(event)} ", "dim"), f"{name} ", describe(event)))
    lines += [Text()] * (height - len(lines))
    left, right = footer
    bottom = Text(f"{_fit(printable(left), max(width - len(right) - 1, 1))} {right}", "dim")
    lines = [*lines[: height - 1], bottom]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return lines


def _totals(table: CallTable, rows: list[Row], top: int, n_rows: int) -> Text:
    line = Text.assemble((" streamemo ", "bold reverse"), f"  {len(table.live):,} live")
    if n_alerting := sum(row.alerting for row in rows):
        line.append("  ").append(f" {n_alerting} ALERTING ", ALARM)
    if n_stopped := sum(row.is_stopped for row in rows):
        line.append("  ").append(f" {n_stopped} NOT ANALYSED ", "bold black on yellow")
    if table.lost_runs:
        nodes = printable(", ".join(sorted(set(table.lost_runs.values()))))
        line.append("  ").append(f" NODE LOST: {nodes} ", "bold black on yellow")
    line.append(f"  {table.n_ended:,} ended  {count(table.n_alerts, 'alert')} in all", "dim")
    if len(rows) > n_rows:
        line.append(f"  rows {top + 1}–{top + n_rows} of {len(rows)}", "dim")
    return line


class _Columns:
    """The name and the timeline share what the fixed columns leave."""

    FIXED = 53

    def __init__(self, width: int, longest_name: int) -> None:
        free = max(width - self.FIXED, 12)
        self.name = max(min(longest_name, free * 3 // 5), 6)
        self.timeline = free - self.name

    def heading(self) -> Text:
        name, line = _fit("STREAM", self.name), set_cell_size("TIMELINE", self.timeline)
        return Text(f"  {name}    TIME LEVEL   {'EMOTION, TREND':<22} {line} LOSS ALERT", "bold")

    def row(self, row: Row, is_selected: bool) -> Text:
        record = row.record
        line = Text("> " if is_selected else "  ", "" if record.is_live else "dim")
        line.append(_fit(stream_label(record.first), self.name), "bold" if is_selected else "")
        line.append(f" {clock(row.position_s):>7} ")
        if row.meter:
            line.append(_bar(1 - row.meter.level_db / QUIETEST_DB, METER_CELLS), "green")
            line.append(" ● " if row.meter.speaking else "   ", "bold green")
        else:
            state = "lost" if record.is_lost else "ended" if record.end else ""
            line.append(f"{state:<8}", "bold yellow" * record.is_lost)
        text, style = _status(row)
        line.append(set_cell_size(text, 21), style)
        line.append(" ↑↓"[record.trend] + " ", "bold red" if record.trend > 0 else "green")
        line.append(_timeline(row, self.timeline, ROW_CELL_S))
        loss = record.utterance.loss if record.utterance else 0.0
        if row.gap:
            loss = max(
                loss, record.coverage.unanalysed_s(row.position_s) / max(row.position_s, 0.5)
            )
        line.append(f" {loss:>4.0%} " if loss >= POOR_LOSS else "   ok ", "yellow" * (loss >= 0.03))
        if row.alerting:
            return line.append("ALERT", ALARM)
        return line.append(f"{len(record.alerts):>5}" if record.alerts else "", "red")


def _status(row: Row) -> tuple[str, str]:
    record = row.record
    if not record.is_analysed:
        return f"{record.first.role or 'no role'}: {UNANALYSED}", "yellow" if row.gap else "dim"
    if warning := (not record.is_live and row.gap) or record.coverage.warning:
        return warning, "yellow"
    if record.utterance is None:
        return "listening" if record.is_live else "no speech", "dim"
    text = describe_emotion(record.utterance)
    if cell_len(text) > 21:
        text = text.rpartition(" ")[0] + ")" * text.endswith(")")
    return text, style_of(record.utterance.emotion).terminal


def _detail(row: Row, width: int) -> list[Text]:
    first, utterance = row.record.first, row.record.utterance
    facts = [f"call {first.call}" if first.call else "", first.role]
    if isinstance(first, StreamStart):
        facts += [f"{first.codec} {first.sample_rate / 1000:g} kHz", f"model {first.model}"]
    about = Text("  ").append(row.gap and f"{row.gap}  ", "yellow")
    if utterance and utterance.baseline_ready is not None:
        forming = f"baseline forming {_bar((utterance.baseline_progress or 0) - 0.1, 5)}  "
        about.append(
            *(("baseline ready  ", "green") if utterance.baseline_ready else (forming, "yellow"))
        )
    about.append(printable(" · ".join(filter(None, facts))), "dim")
    lines = [
        _rule(stream_label(first), width),
        about,
        Text("  ").append(_timeline(row, width - 4, 1.0)),
    ]

    priors = first.priors if isinstance(first, StreamStart) else {}
    probabilities = utterance.probabilities if utterance else dict.fromkeys(priors, 0.0)
    chances = list(probabilities.items())[:MOST_BARS]
    n_cells = max(width // 2 - 20, 4)
    n_lines = -(-len(chances) // 2)
    for index in range(n_lines):
        line = Text()
        for emotion, chance in chances[index::n_lines]:
            letter, colour, _ = style_of(emotion)
            name = set_cell_size(printable(emotion), 10)
            line.append(f"  {letter} {name}{_bar(chance, n_cells)} {chance:>4.0%} ", colour)
        lines.append(line)
    return lines


def _timeline(row: Row, n_cells: int, cell_s: float) -> Text:
    start_s = max(row.position_s // cell_s + 1 - n_cells, 0) * cell_s
    line, spans = Text(), row.record.spans(row.position_s)
    for emotion, run in groupby(timeline(spans, start_s, cell_s, n_cells)):
        letter, colour, _ = style_of(emotion) if emotion else ("·", "bright_black", "")
        line.append(letter * len(list(run)), colour)
    return line


def _bar(share: float, n_cells: int) -> str:
    filled = round(min(max(share, 0), 1) * n_cells)
    return "█" * filled + "░" * (n_cells - filled)


def _rule(title: str, width: int) -> Text:
    title = _fit(title, min(cell_len(title), width - 6))
    return Text.assemble(
        ("── ", "dim"), (title, "bold"), (" " + "─" * (width - cell_len(title) - 4), "dim")
    )


def _fit(text: str, n_cells: int) -> str:
    """Pad, or cut from the left: names differ most at their ends."""
    if cell_len(text) > n_cells:
        text = "…" + set_cell_size(text[::-1], max(n_cells - 1, 0))[::-1]
    return set_cell_size(text, n_cells)
