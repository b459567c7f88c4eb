"""Whole SIP messages from captured TCP segments, which may be repeated, missing or out of order."""

from collections.abc import Iterator

from streamemo.sources.rtp.reorder import distance
from streamemo.sources.sip.message import LARGEST_MESSAGE_BYTES, find_message

MOST_CONNECTIONS, MOST_RUNS = 1024, 16


class Reassembler:
    def __init__(self) -> None:
        # For each direction, the runs of bytes not yet used, by their first sequence number.
        self._runs: dict[bytes, dict[int, bytes]] = {}

    def feed(self, path: bytes, sequence: int, data: bytes) -> Iterator[bytes]:
        runs = self._runs.pop(path, {})
        for start in list(runs):
            ahead = distance(start, sequence, 32)
            if 0 <= ahead <= len(data):
                data += runs.pop(start)[len(data) - ahead :]
            elif -len(runs[start]) <= ahead < 0:
                earlier = runs.pop(start)
                sequence, data = start, earlier[:-ahead] + data + earlier[len(data) - ahead :]
        while span := find_message(data):
            if data[: span[0]].strip():  # the end of a message whose start may yet come
                runs[sequence] = data[: span[0]]
            yield data[span[0] : span[1]]
            sequence, data = sequence + span[1], data[span[1] :]
        if data and len(data) < LARGEST_MESSAGE_BYTES:
            runs[sequence] = data
        if runs:
            self._runs[path] = dict(list(runs.items())[-MOST_RUNS:])
        if len(self._runs) > MOST_CONNECTIONS:
            del self._runs[next(iter(self._runs))]
