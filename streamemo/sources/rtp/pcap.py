"""The packets of a pcap or pcapng file. After damage, reading goes on from the next sound record.

dpkt's readers stop or read on at damage without a word.
"""

import struct
from collections.abc import Callable, Iterator

from streamemo.errors import SourceError
from streamemo.sources.recordings.bytestream import ByteStream

Record = tuple[float, int, bytes]  # a packet's time, its link type and its bytes

# The byte order, and the ticks in a second.
_PCAP = {b"\xa1\xb2\xc3\xd4": (">", 10**6), b"\xa1\xb2\x3c\x4d": (">", 10**9)}
_PCAP |= {magic[::-1]: ("<", ticks) for magic, (_, ticks) in _PCAP.items()}
_SECTION = b"\x0a\x0d\x0d\x0a"
CAPTURE_MAGIC = (*_PCAP, _SECTION)
_INTERFACE, _SIMPLE_PACKET, _PACKET = 1, 3, 6
_RESOLUTION_OPTION = 9
LARGEST_PACKET_BYTES, LARGEST_BLOCK_BYTES = 1 << 18, 1 << 24
SEARCH_BYTES = 1 << 16


class Records:
    """Once it has been read, `problem` says whether it "is cut off" or "is damaged"."""

    def __init__(self, stream: ByteStream) -> None:
        self.problem = ""
        self._stream = stream

    def __iter__(self) -> Iterator[Record]:
        while magic := self._stream.peek(4):  # files may have been joined
            yield from self._pcapng() if magic == _SECTION else self._pcap()
        if self._stream.is_damaged:
            self.problem = self.problem or "is cut off"

    def _pcap(self) -> Iterator[Record]:
        stream, head = self._stream, self._stream.peek(24)
        stream.skip(24)
        if len(head) < 24:
            self.problem = self.problem or "is cut off"
            return
        order, ticks = _PCAP[head[:4]]
        link_type = struct.unpack_from(f"{order}H", head, 20 if order == "<" else 22)[0]
        header, last_s = struct.Struct(f"{order}4I"), None

        def resumes(data: bytes, at: int) -> bool:
            if len(data) < at + 16:
                return False
            seconds, fraction, size, whole = header.unpack_from(data, at)
            is_near = last_s is None or 0 <= seconds - last_s < 86_400
            return is_near and fraction < ticks and 20 < size == whole < 2000

        while (head := stream.peek(16)) and head[:4] not in CAPTURE_MAGIC:
            seconds, fraction, size, _ = header.unpack(head.ljust(16, b"\1"))
            if len(head) == 16 and not (0 < size <= LARGEST_PACKET_BYTES and fraction <= ticks):
                self._recover(resumes)
            elif len(record := stream.peek(16 + size)) < 16 + size:
                self._recover(resumes, "is cut off")
            else:
                stream.skip(len(record))
                last_s = seconds
                yield seconds + fraction / ticks, link_type, record[16:]

    def _pcapng(self) -> Iterator[Record]:
        stream, order, time_s = self._stream, "<", 0.0
        interfaces: list[tuple[int, float]] = []  # link type, and ticks in a second

        def resumes(data: bytes, at: int) -> bool:
            if len(data) < at + 8:
                return False
            kind, size = struct.unpack_from(f"{order}2I", data, at)
            return kind == _PACKET and 32 <= size < 2000 and not size % 4

        while (head := stream.peek(12)) and head[:4] not in _PCAP:
            if head[:4] == _SECTION:
                order, interfaces = ">" if head[8:9] == b"\x1a" else "<", []
            kind, size = struct.unpack_from(f"{order}2I", head.ljust(8, b"\0"))
            block = stream.peek(size) if 12 <= size <= LARGEST_BLOCK_BYTES else b""
            if len(block) != size or size < 12 or block[4:8] != block[-4:]:
                is_cut = len(head) < 12 or 0 < len(block) < size
                self._recover(resumes, "is cut off" if is_cut else "is damaged")
                continue
            stream.skip(size)
            try:
                if kind == _INTERFACE:
                    interfaces.append(_parse_interface(block, order))
                elif kind == _PACKET:
                    number, high, low, n_bytes = struct.unpack_from(f"{order}4I", block, 8)
                    time_s = (high << 32 | low) / interfaces[number][1]
                    yield time_s, interfaces[number][0], block[28 : 28 + n_bytes]
                elif kind == _SIMPLE_PACKET:
                    yield time_s, interfaces[0][0], block[12:-4]
            except struct.error, IndexError:
                self.problem = "is damaged"
        if not interfaces and self.problem:
            raise SourceError(f"the capture's header {self.problem}")

    def _recover(self, resumes: Callable[[bytes, int], bool], problem: str = "is damaged") -> None:
        """Pass over bytes until a record seems to begin."""
        self._stream.skip(1)
        while data := self._stream.peek(SEARCH_BYTES + 16):
            at = next((at for at in range(min(len(data), SEARCH_BYTES)) if resumes(data, at)), None)
            self._stream.skip(SEARCH_BYTES if at is None else at)
            if at is not None:
                problem = "is damaged"
                break
        self.problem = self.problem or problem


def _parse_interface(block: bytes, order: str) -> tuple[int, float]:
    at, resolution = 16, 6
    while at < len(block) - 8:
        code, size = struct.unpack_from(f"{order}2H", block, at)
        if code == _RESOLUTION_OPTION:
            resolution = block[at + 4]
        at += 4 + -(-size // 4) * 4
    ticks = 2.0 ** (resolution & 0x7F) if resolution & 0x80 else 10.0**resolution
    return struct.unpack_from(f"{order}H", block, 8)[0], ticks
