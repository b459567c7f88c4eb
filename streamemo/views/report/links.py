"""Where a call can be heard. A log is outside text, so each address is checked."""

import os
from pathlib import PurePath
from urllib.parse import quote, unquote

from streamemo.calls.call_record import CallRecord
from streamemo.calls.summary import Summary
from streamemo.tagging.recording_url import RecordingUrl

_LOCAL = "file://"


def recorder_link(summary: Summary, urls: RecordingUrl | None) -> str | None:
    """To the centre's own recorder."""
    call = summary.call
    if urls:
        path = recording_path(call)
        return urls.fill(call.name, path and PurePath(path).name, summary.began, summary.tags)
    url = next((s.recording_url for s in reversed(call.streams) if s.recording_url), "")
    return url if url.lower().startswith(("http://", "https://")) else None


def recording_path(call: CallRecord) -> str | None:
    """Logs of release 0.1.0 name a file as it was typed, so it is found only from that folder."""
    stream = call.streams[0]
    if stream.file:
        return unquote(stream.file.url.removeprefix(_LOCAL), errors="surrogateescape")
    name = stream.recording
    return os.path.abspath(name) if name and os.path.isfile(name) else None


def audio_link(call: CallRecord) -> str | None:
    """To its recording, if that is still on disk. A capture is not something to play."""
    path = recording_path(call)
    if not path or not os.path.isfile(path) or ".pcap" in PurePath(path).name.lower():
        return None
    return _LOCAL + "/" + quote(os.fsencode(path)).lstrip("/")
