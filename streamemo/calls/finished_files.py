"""Which recordings a log holds in full, so that a batch can go on where it stopped."""

from collections import defaultdict
from pathlib import Path

from streamemo.calls.call_table import CallTable
from streamemo.calls.stream_record import StreamRecord
from streamemo.events import EndReason, File


class FinishedFiles:
    def __init__(self, table: CallTable) -> None:
        self._by_url: defaultdict[str, list[StreamRecord]] = defaultdict(list)
        for stream in table.streams:
            if stream.recording and not stream.is_replaced:
                url = stream.file.url if stream.file else Path(stream.recording).resolve().as_uri()
                self._by_url[url].append(stream)

    def __contains__(self, file: File | None) -> bool:
        """Logs of release 0.1.0 name a file only as it was typed, and do not count its streams."""
        streams = self._by_url.get(file.url, []) if file else []
        counted = [s for s in streams if file and s.file and s.file.digest == file.digest]
        if counted:
            totals = {stream.end.file_streams for stream in counted if stream.end}
            return len(counted) in totals and all(map(_is_whole, counted))
        latest = {stream.first.stream: stream for stream in streams if not stream.file}
        return bool(latest) and all(map(_is_whole, latest.values()))


def _is_whole(stream: StreamRecord) -> bool:
    return stream.end is not None and stream.end.reason not in (EndReason.SHUTDOWN, EndReason.ERROR)
