"""Which recordings a log holds in full, so that a batch can go on where it stopped."""

from collections import defaultdict
from pathlib import Path

from streamemo.calls.call_table import CallTable
from streamemo.calls.stream_record import StreamRecord
from streamemo.events import EndReason, File, NoticeKind


class FinishedFiles:
    def __init__(self, table: CallTable) -> None:
        self._by_url: defaultdict[str, list[StreamRecord]] = defaultdict(list)
        self._by_content: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        for stream in table.streams:
            if stream.recording and not stream.is_replaced:
                url = stream.file.url if stream.file else Path(stream.recording).resolve().as_uri()
                self._by_url[url].append(stream)
            if stream.file and stream.file.url.startswith("file:///"):
                self._by_content[_content(stream.file)].add(stream.file.url)

    def __contains__(self, file: File | None) -> bool:
        """One of which nothing was analysed is not finished: other roles may be given this time."""
        if file is None:
            return False
        url = self._moved_from(file) or file.url
        streams = self._by_url.get(url, [])
        if counted := [s for s in streams if s.file and s.file.digest == file.digest]:
            totals = {stream.end.file_streams for stream in counted if stream.end}
            streams = counted if len(counted) in totals else []
        else:  # release 0.1.0 named a file only as it was typed, and did not count its streams
            streams = list({s.first.stream: s for s in streams if not s.file}.values())
        return all(map(_is_whole, streams)) and any(stream.is_analysed for stream in streams)

    def _moved_from(self, file: File) -> str | None:
        urls = () if file.url in self._by_url else self._by_content.get(_content(file), ())
        return next((url for url in urls if not Path.from_uri(url).exists()), None)


def _content(file: File) -> tuple[str, str]:
    return file.url.rpartition("/")[2], file.digest


def _is_whole(stream: StreamRecord) -> bool:
    is_cut = stream.end is None or stream.end.reason in (EndReason.SHUTDOWN, EndReason.ERROR)
    return not (is_cut or NoticeKind.WORDS_SKIPPED in stream.notices)
