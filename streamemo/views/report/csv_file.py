"""A report as CSV: a row for each call, or for each group of calls."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from streamemo.calls.summary import Summary
from streamemo.calls.totals import break_down
from streamemo.events import ANGER
from streamemo.tagging.recording_url import RecordingUrl
from streamemo.tags import Tags, in_usual_order
from streamemo.text import printable
from streamemo.transcript import describe_counts
from streamemo.views.report.links import recorder_link, recording_path

MOST_TAG_COLUMNS = 200
# Where a cell would begin with a formula. In much of Europe, Excel also begins one at a semicolon.
_FORMULA = re.compile(r'(?:^|(?<=;))(?=[ "]*[=+@-])')
CALL_COLUMNS = (
    *("call", "began", "duration", "alerts", "first_alert", "anger_time", "unanalysed_time"),
    *("analysed", "opening", "closing", "outcome", "watched", "watched_time", "problems"),
    *("node", "file", "recording_url", "cues", "cue_kinds"),
)
_GROUP_COLUMNS = (
    *("calls", "calls_analysed", "calls_incomplete", "calls_alerted", "alert_rate"),
    *("calls_calmed", "alerts", "duration", "watched_time", "unanalysed_time"),
    *("cues", "cue_kinds"),
)


def tag_columns(calls: Iterable[Tags]) -> tuple[list[str], int]:
    """The commonest keys, and how many others there are."""
    uses = Counter(key for tags in calls for key in tags)
    keys = in_usual_order(key for key, _ in uses.most_common(MOST_TAG_COLUMNS))
    return keys, len(uses) - len(keys)


def calls_csv(calls: Sequence[Summary], keys: Sequence[str], urls: RecordingUrl | None) -> bytes:
    """In the order in which they began, however they came to be logged."""
    ordered = sorted(calls, key=lambda c: (c.began.timestamp() if c.began else 0, c.call.name))
    return tagged_csv(CALL_COLUMNS, keys, ((call_cells(c, urls), c.tags) for c in ordered))


def tagged_csv(
    columns: Sequence[str], keys: Sequence[str], calls: Iterable[tuple[list[object], Tags]]
) -> bytes:
    """Each call has a cell for each of `columns`, and its tags follow."""
    rows = ([*cells, *[as_cell(tags.get(key, "")) for key in keys]] for cells, tags in calls)
    return _csv([*columns, *_headings(keys, columns)], rows)


def groups_csv(calls: Sequence[Summary], keys: Sequence[str]) -> bytes:
    rows = (
        [
            *map(as_cell, values),
            *(t.n_calls, t.n_analysed, t.n_incomplete, t.n_alerted),
            None if t.alert_rate is None else round(t.alert_rate, 4),
            *(t.n_calmed, t.n_alerts),
            *(round(seconds, 2) for seconds in (t.duration_s, t.watched_s, t.unanalysed_s)),
            *_cue_cells(t.cues),
        ]
        for values, t in break_down(calls, keys).items()
    )
    return _csv([*_headings(keys, _GROUP_COLUMNS), *_GROUP_COLUMNS], rows)


def call_cells(summary: Summary, urls: RecordingUrl | None) -> list[object]:
    call, path = summary.call, recording_path(summary.call)
    first_alert_s = summary.first_alert_s if summary.n_alerts else None
    anger_s = summary.watched_s if summary.watched == (ANGER,) else call.time_of((ANGER,))
    return [
        as_cell(call.name),
        summary.began and summary.began.isoformat(timespec="seconds"),
        f"{summary.duration_s:.2f}",
        summary.n_alerts,
        None if first_alert_s is None else f"{first_alert_s:.2f}",
        f"{anger_s:.2f}",
        f"{summary.unanalysed_s:.2f}",
        summary.analysed,
        as_cell(summary.opening),
        as_cell(summary.closing),
        summary.outcome,
        as_cell("+".join(summary.watched)),
        f"{summary.watched_s:.2f}",
        "; ".join(summary.problems),
        as_cell(call.streams[0].first.node or ""),
        as_cell(path or ""),
        as_cell(recorder_link(summary, urls) or ""),
        *_cue_cells(summary.cues),
    ]


def _cue_cells(cues: Counter[str] | None) -> list[object]:
    """With words off they are empty, since 0 would say that nothing of the kind was said."""
    return [None, None] if cues is None else [cues.total(), as_cell(describe_counts(cues))]


def _headings(keys: Sequence[str], taken: Sequence[str]) -> list[str]:
    return [as_cell(f"tag:{key}" if key in taken else key) for key in keys]


def as_cell(text: str) -> str:
    """A spreadsheet would take some text for a formula, and run it."""
    if not text:
        return text
    text = printable(text)
    return text if text[:1].isalnum() and ";" not in text else _FORMULA.sub("'", text)


def _csv(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Excel needs the byte order mark to read anything but ASCII."""
    buffer = io.BytesIO()
    text = io.TextIOWrapper(buffer, "utf-8", newline="")
    writer = csv.writer(text)
    writer.writerow(headings)
    writer.writerows(rows)
    text.flush()
    data = buffer.getvalue()
    return data if data.isascii() else codecs.BOM_UTF8 + data
