"""Draw the calls as lines of text. Outside text is only ever appended, never parsed as markup."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from rich.cells import cell_len, set_cell_size
from rich.text import Text

from streamemo.calls.call_table import CallTable
from streamemo.calls.unanalysed_time import UNANALYSED
from streamemo.events import Event, StreamStart
from streamemo.tags import describe_tags, names_somebody
from streamemo.text import clock, count, printable
from streamemo.transcript import describe_counts
from streamemo.views.dashboard.rows import Row
from streamemo.views.event_text import describe, describe_emotion, stream_label, time_of_day
from streamemo.views.timeline import style_of, timeline

ALARM = "bold white on red"
QUIETEST_DB = -60.0
METER_CELLS, STATUS_CELLS, FLAG_CELLS = 3, 18, 8
MOST_BARS = 12
ROW_CELL_S = 2.0
POOR_LOSS = 0.01
BETWEEN = " · "
NEAR_ALERT = 0.5


@dataclass(frozen=True)
class Picture:
    """What is to be drawn."""

    table: CallTable
    all_rows: list[Row]
    rows: list[Row]  # those that the search finds
    selected: int
    recent: Sequence[tuple[Event, Row | None]]
    search: str
    subtitle: str | None
    footer: tuple[str, str]  # its left and right text


def draw(picture: Picture, width: int, height: int) -> list[Text]:
    """Exactly `height` lines."""
    rows = picture.rows
    chosen = rows[picture.selected] if rows else None
    detail = _detail(chosen, width) if chosen and height >= 16 else []
    if picture.subtitle is not None:
        detail = [Text(), Text(f"  {picture.subtitle}", "bold"), Text(), *detail]
    n_free = height - 4 - len(detail)
    n_rows = max(min(len(rows), n_free - max(n_free // 5, 3)), 1)
    top = max(min(picture.selected - n_rows // 2, len(rows) - n_rows), 0)
    shown = rows[top : top + n_rows]
    columns = _Columns(width, shown)
    lines = [_totals(picture, top, n_rows), columns.heading()]
    lines += [columns.row(row, row is chosen) for row in shown]
    if not rows:
        lines.append(Text("  No call matches" if picture.all_rows else "  No calls yet", "dim"))
    lines += [*detail, _rule("Recent", width)]
    for event, row in picture.recent[-max(n_free - n_rows, 1) :]:
        name = _name(row.name_parts if row else [stream_label(event)], columns.name)
        lines.append(Text.assemble((f"{time_of_day(event)} ", "dim"), f"{name} ", describe(event)))
    lines += [Text()] * (height - len(lines))
    left, right = picture.footer
    bottom = Text(f"{_fit(printable(left), max(width - len(right) - 1, 1))} {right}", "dim")
    lines = [*lines[: height - 1], bottom]
    for line in lines:
        line.truncate(width, overflow="ellipsis")
    return lines


def _totals(picture: Picture, top: int, n_rows: int) -> Text:
    """Of every call, whatever the search."""
    table, rows = picture.table, picture.all_rows
    n_live = sum(row.is_live for row in rows)
    line = Text.assemble((" streamemo ", "bold reverse"), f"  {n_live:,} live")
    if n_alerting := sum(row.is_alerting for row in rows):
        line.append("  ").append(f" {n_alerting} ALERTING ", ALARM)
    if n_stopped := sum(row.is_stopped for row in rows):
        line.append("  ").append(f" {n_stopped} NOT ANALYSED ", "bold black on yellow")
    if table.lost_runs:
        nodes = printable(", ".join(sorted(set(table.lost_runs.values()))))
        line.append("  ").append(f" NODE LOST: {nodes} ", "bold black on yellow")
    if table.live and all(stream.is_left_out for stream in table.live.values()):
        line.append("  only agents are being heard", "yellow")
    if picture.search:
        line.append("  ").append(f" {len(picture.rows):,} match ", "reverse")
    n_ended = len(rows) - n_live + table.n_forgotten_calls
    line.append(f"  {n_ended:,} ended  {count(table.n_alerts, 'alert')} in all", "dim")
    if len(picture.rows) > n_rows:
        line.append(f"  {top + 1}–{top + n_rows} of {len(picture.rows)}", "dim")
    return line


class _Columns:
    """The name and the timeline share what the other columns leave."""

    def __init__(self, width: int, rows: list[Row]) -> None:
        self._time = max([4, *(len(clock(row.position_s)) for row in rows)])
        others = 2 + self._time + METER_CELLS + STATUS_CELLS + FLAG_CELLS + 15
        free = max(width - others, 12)
        longest_name = max((cell_len(_name(row.name_parts, width)) for row in rows), default=0)
        self.name = max(min(longest_name, free - max(free // 4, 8)), 4)
        self._timeline = free - self.name

    def heading(self) -> Text:
        name, line = _fit("CALL", self.name), set_cell_size("TIMELINE", self._timeline)
        time, status = f"{'TIME':>{self._time}}", f"{'EMOTION':<{STATUS_CELLS}}"
        return Text(f"  {name} {time} LEVEL {status} SCORE  {line}", "bold")

    def row(self, row: Row, is_selected: bool) -> Text:
        record = row.record
        line = Text("> " if is_selected else "  ", "" if row.is_live else "dim")
        line.append(
            _fit(_name(row.name_parts, self.name), self.name), "bold" if is_selected else ""
        )
        line.append(f" {clock(row.position_s):>{self._time}} ")
        if row.meter:
            line.append(_bar(1 - row.meter.level_db / QUIETEST_DB, METER_CELLS), "green")
            line.append(" ● " if row.meter.speaking else "   ", "bold green")
        else:
            state = "" if record.is_live else "quiet" if row.is_live else "ended"
            line.append(f"{'lost' if record.is_lost else state:<6}", "bold yellow" * record.is_lost)
        text, style = _status(row)
        line.append(set_cell_size(text, STATUS_CELLS), style)
        line.append(*_score(row))
        trend = record.recent.trend if record.recent and record.is_live else 0
        line.append(" ↑↓"[trend] + "  ", "bold red" if trend > 0 else "green")
        line.append(_timeline(row, self._timeline, ROW_CELL_S))
        return line.append(" ").append(*_flag(row))


def _score(row: Row) -> tuple[str, str]:
    """As of its last utterance or cue. It is rounded down, so that 1.0 is an alert."""
    if (score := row.record.score) is None or row.is_stopped:
        return " " * 5, ""
    style = "bold red" if score >= 1 else "yellow" * (score >= NEAR_ALERT)
    return f"{int(min(score, 9.9) * 10) / 10:>5.1f}", style


def _flag(row: Row) -> tuple[str, str]:
    if row.is_alerting:
        return "ALERT", ALARM
    if row.call.n_alerts:
        return count(row.call.n_alerts, "alert"), "red"
    missed_s = row.record.coverage.unanalysed_s(row.position_s) * bool(row.gap)
    loss = row.record.utterance.loss if row.record.utterance else 0.0
    loss = max(loss, missed_s / max(row.position_s, 0.5))
    return f"{min(loss, 0.99):.0%} lost" * (loss >= POOR_LOSS), "yellow"


def _name(parts: list[str], n_cells: int) -> str:
    """The longest parts are cut first. Words keep their starts, and numbers and ids their ends."""
    widths = [min(cell_len(part), n_cells) for part in parts]
    while sum(widths) + len(BETWEEN) * (len(parts) - 1) > n_cells and max(widths) > 1:
        widths[widths.index(max(widths))] -= 1
    return BETWEEN.join(
        _fit(part, width, keeps_start=len(parts) > 1 and not any(map(str.isdigit, part)))
        for part, width in zip(parts, widths, strict=True)
    )


def _is_named(row: Row) -> bool:
    return names_somebody(row.call.tags)


def _status(row: Row) -> tuple[str, str]:
    record = row.record
    if not record.is_analysed:
        return record.coverage.warning or UNANALYSED, "yellow"
    if warning := (not record.is_live and row.gap) or record.coverage.warning:
        return warning, "yellow"
    if record.utterance is None:
        return "listening" if record.is_live else "no speech", "dim"
    text = describe_emotion(record.utterance)
    if cell_len(text) > STATUS_CELLS:
        text = text.rpartition(" ")[0] + ")" * text.endswith(")")
    return text, style_of(record.utterance.emotion).terminal


def _detail(row: Row, width: int) -> list[Text]:
    first, utterance = row.record.first, row.record.utterance
    facts = [row.call.name if _is_named(row) else "", first.role]
    facts += [
        f"{side[0].stream.first.role or 'one side'} {UNANALYSED}"
        for side in row.call.sides.values()
        if side[0].stream.is_left_out
    ]
    if isinstance(first, StreamStart):
        facts += [f"{first.codec} {first.sample_rate / 1000:g} kHz", f"model {first.model}"]
    about = Text("  ").append(row.gap and f"{row.gap}  ", "yellow")
    if cues := row.call.cues:
        about.append(f"cues: {printable(describe_counts(cues))}  ", "bold yellow")
    if utterance and utterance.baseline_ready is False:
        progress = _bar((utterance.baseline_progress or 0) - 0.1, 5)
        about.append(f"learning their calm voice {progress}  ", "yellow")
    about.append(printable(" · ".join(filter(None, facts))), "dim")
    lines = [
        _rule(_title(row), width, _is_named(row)),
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


def _title(row: Row) -> str:
    names = [] if _is_named(row) else [row.record.first.node, row.call.name]
    return printable(" ".join(filter(None, [*names, describe_tags(row.call.tags)])))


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


def _rule(title: str, width: int, keeps_start: bool = False) -> Text:
    title = _fit(title, min(cell_len(title), width - 6), keeps_start)
    return Text.assemble(
        ("── ", "dim"), (title, "bold"), (" " + "─" * (width - cell_len(title) - 4), "dim")
    )


def _fit(text: str, n_cells: int, keeps_start: bool = False) -> str:
    """Pad, or cut. Ids and paths are cut from the left, since they differ most at their ends."""
    if cell_len(text) > n_cells and keeps_start:
        text = set_cell_size(text, max(n_cells - 1, 0)) + "…"
    elif cell_len(text) > n_cells:
        text = "…" + set_cell_size(text[::-1], max(n_cells - 1, 0))[::-1]
    return set_cell_size(text, n_cells)
