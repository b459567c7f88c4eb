"""Draw the floor as lines of text. Outside text is only ever appended, never parsed as markup."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Protocol

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from streamemo.calls.call_table import Floor, StreamState
from streamemo.calls.coverage import UNANALYSED, describe_unanalysed
from streamemo.events import StreamStart
from streamemo.text import clock, count, printable
from streamemo.views.event_text import describe, look, time_of_day, timeline, verdict, who

ALARM = "bold white on red"
QUIETEST_DB = -60.0
METER_CELLS = 5
ROW_CELL_S = 2.0
POOR_LOSS = 0.005


class Level(Protocol):
    position_s: float
    level_db: float
    speaking: bool


@dataclass(frozen=True)
class Row:
    state: StreamState
    position_s: float
    meter: Level | None

    @property
    def alerting(self) -> bool:
        return self.state.alerting(self.position_s)

    @property
    def is_blind(self) -> bool:
        return not self.state.ended and self.state.coverage.blind_since_s is not None

    @property
    def gap(self) -> str:
        """How much of it was not analysed, if that is worth telling."""
        return describe_unanalysed(self.state.coverage.unanalysed_s(self.position_s))


def rank(floor: Floor, meters: Mapping[str, Level], now: datetime) -> list[Row]:
    """Live streams, most urgent first, then those that ended, any with alerts first."""
    rows = []
    for state in floor.live.values():
        meter = meters.get(state.key[1])
        position_s = meter.position_s if meter else state.position_s + state.silent_s(now)
        rows.append(Row(state, position_s, meter))
    # Heat is taken in whole seconds, so that calm calls keep their places.
    rows.sort(
        key=lambda r: (
            not r.alerting,
            -int(r.state.heat(r.position_s)),
            not r.is_blind,
            not r.state.analysed,
        )
    )
    ended = sorted(floor.ended, key=lambda state: (not state.n_alerts, not state.analysed))
    return rows + [Row(state, state.position_s, None) for state in ended]


def draw(
    floor: Floor, rows: list[Row], selected: int, footer: tuple[str, str], width: int, height: int
) -> list[Text]:
    """Exactly `height` lines. `footer` is its left and right text."""
    chosen = rows[selected] if rows else None
    detail = _detail(chosen, width) if chosen and height >= 16 else []
    n_free = height - 4 - len(detail)
    n_rows = max(min(len(rows), n_free - max(n_free // 5, 3)), 1)
    top = max(min(selected - n_rows // 2, len(rows) - n_rows), 0)
    names = max((cell_len(who(row.state.first)) for row in rows[top : top + n_rows]), default=0)
    columns = _Columns(width, names)
    lines = [_totals(floor, rows, top, n_rows), columns.heading()]
    lines += [columns.row(row, row is chosen) for row in rows[top : top + n_rows]]
    lines += detail if rows else [Text("  No streams yet", "dim")]
    lines.append(_rule("Recent", width))
    for event in list(floor.recent)[-max(n_free - n_rows, 1) :]:
        name = _fit(who(event), min(columns.name, cell_len(who(event))))
        lines.append(Text.assemble((f"{time_of_day(event)} ", "dim"), f"{name} ", describe(event)))
    lines += [Text()] * (height - len(lines))
    left, right = footer
    bottom = Text(f"{_fit(printable(left), max(width - len(right) - 1, 1))} {right}", "dim")
    lines = [*lines[: height - 1], bottom]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return lines


def _totals(floor: Floor, rows: list[Row], top: int, n_rows: int) -> Text:
    line = Text.assemble((" streamemo ", "bold reverse"), f"  {len(floor.live):,} live")
    if n_alerting := sum(row.alerting for row in rows):
        line.append("  ").append(f" {n_alerting} ALERTING ", ALARM)
    if n_blind := sum(row.is_blind for row in rows):
        line.append("  ").append(f" {n_blind} NOT ANALYSED ", "bold black on yellow")
    if floor.lost_runs:
        nodes = printable(", ".join(sorted(set(floor.lost_runs.values()))))
        line.append("  ").append(f" NODE LOST: {nodes} ", "bold black on yellow")
    line.append(f"  {floor.n_ended:,} ended  {count(floor.n_alerts, 'alert')} in all", "dim")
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
        state = row.state
        line = Text("> " if is_selected else "  ", "dim" if state.ended else "")
        line.append(_fit(who(state.first), self.name), "bold" if is_selected else "")
        line.append(f" {clock(row.position_s):>7} ")
        if row.meter:
            line.append(_bar(1 - row.meter.level_db / QUIETEST_DB, METER_CELLS), "green")
            line.append(" ● " if row.meter.speaking else "   ", "bold green")
        else:
            line.append(f"{state.ended:<8}", "bold yellow" if state.ended == "lost" else "")
        text, style = _status(row)
        line.append(set_cell_size(text, 21), style)
        line.append(" ↑↓"[state.trend] + " ", "bold red" if state.trend > 0 else "green")
        line.append(_timeline(row, self.timeline, ROW_CELL_S))
        loss = state.utterance.loss if state.utterance else 0.0
        if row.gap:
            loss = max(loss, state.coverage.unanalysed_s(row.position_s) / max(row.position_s, 0.5))
        line.append(f" {loss:>4.0%} " if loss >= POOR_LOSS else "   ok ", "yellow" * (loss >= 0.03))
        if row.alerting:
            return line.append("ALERT", ALARM)
        return line.append(f"{state.n_alerts:>5}" if state.n_alerts else "", "red")


def _status(row: Row) -> tuple[str, str]:
    state = row.state
    if not state.analysed:
        return f"{state.first.role or 'no role'}: {UNANALYSED}", "yellow" if row.gap else "dim"
    if warning := (state.ended and row.gap) or state.coverage.warning:
        return warning, "yellow"
    if state.utterance is None:
        return "no speech" if state.ended else "listening", "dim"
    text = verdict(state.utterance)
    if cell_len(text) > 21:
        text = text.rpartition(" ")[0] + ")" * text.endswith(")")
    return text, look(state.utterance.emotion)[1]


def _detail(row: Row, width: int) -> list[Text]:
    first, utterance = row.state.first, row.state.utterance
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
    lines = [_rule(who(first), width), about, Text("  ").append(_timeline(row, width - 4, 1.0))]

    priors = first.priors if isinstance(first, StreamStart) else {}
    chances = list((utterance.probabilities if utterance else dict.fromkeys(priors, 0.0)).items())[
        :12
    ]
    n_cells = max(width // 2 - 20, 4)
    n_lines = -(-len(chances) // 2)
    for index in range(n_lines):
        line = Text()
        for emotion, chance in chances[index::n_lines]:
            letter, colour, _ = look(emotion)
            name = set_cell_size(printable(emotion), 10)
            line.append(f"  {letter} {name}{_bar(chance, n_cells)} {chance:>4.0%} ", colour)
        lines.append(line)
    return lines


def _timeline(row: Row, n_cells: int, cell_s: float) -> Text:
    start_s = max(row.position_s // cell_s + 1 - n_cells, 0) * cell_s
    line, spans = Text(), [*row.state.spans, *row.state.coverage.spans(row.position_s)]
    for emotion, run in groupby(timeline(spans, start_s, cell_s, n_cells)):
        letter, colour, _ = look(emotion) if emotion else ("·", "bright_black", "")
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
