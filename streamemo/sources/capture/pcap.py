"""The packets of a pcap or pcapng stream. After damage, it goes on from the next sound record.

dpkt's readers stop or read on at damage without a word, and take one packet at a time.
"""

import struct
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from streamemo.arrays import Bools, Floats, Ints
from streamemo.errors import SourceError
from streamemo.sources.capture.buffer import LARGEST_BLOCK_BYTES, Buffer, Numbers
from streamemo.sources.recordings.bytestream import ByteStream

# The byte order, and the ticks in a second.
_PCAP = {b"\xa1\xb2\xc3\xd4": (">", 10**6), b"\xa1\xb2\x3c\x4d": (">", 10**9)}
_PCAP |= {magic[::-1]: ("<", ticks) for magic, (_, ticks) in _PCAP.items()}
_SECTION = b"\x0a\x0d\x0d\x0a"
CAPTURE_MAGIC = (*_PCAP, _SECTION)
_INTERFACE, _SIMPLE_PACKET, _PACKET = 1, 3, 6
_RESOLUTION_OPTION = 9
LARGEST_PACKET_BYTES = 1 << 18
SEARCH_BYTES = 1 << 16
WAIT_S = 0.25


class Batch(NamedTuple):
    """Packets that lie in `data` until the next batch is read. The arrays have a value for each."""

    data: bytes | bytearray
    starts: Ints
    sizes: Ints
    times_s: Floats
    link_types: Ints


_NONE = np.zeros(0, np.int64)
NO_PACKETS = Batch(b"", _NONE, _NONE, np.zeros(0), _NONE)


class Records:
    """Once it has been read, `problem` says whether it "is cut off" or "is damaged".

    While a pipe is silent, it gives `NO_PACKETS` every `WAIT_S`.
    """

    def __init__(self, stream: ByteStream) -> None:
        self.problem = ""
        self._stream, self._buffer = stream, Buffer(stream)

    def __iter__(self) -> Iterator[Batch]:
        while magic := self._buffer.peek(4):  # files may have been joined
            yield from self._pcapng() if magic == _SECTION else self._pcap()
        if self._stream.is_damaged:
            self.problem = self.problem or "is cut off"

    def _pcap(self) -> Iterator[Batch]:
        buffer, head = self._buffer, self._buffer.peek(24)
        buffer.skip(24)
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

        while True:
            yield from self._wait_for(16)
            if not (head := buffer.peek(16)) or head[:4] in CAPTURE_MAGIC:
                return
            _, fraction, size, _ = header.unpack(head.ljust(16, b"\1"))
            if len(head) == 16 and not (0 < size <= LARGEST_PACKET_BYTES and fraction <= ticks):
                self._recover(resumes)
                continue
            yield from self._wait_for(16 + size)
            if len(buffer.peek(16 + size)) < 16 + size:
                self._recover(resumes, "is cut off")
                continue
            starts, sizes, numbers = _walk(buffer, order, 8, 16)
            seconds, fractions = numbers.several(starts, 2, 4)
            is_sound = (sizes > 16) & (sizes <= 16 + LARGEST_PACKET_BYTES) & (fractions <= ticks)
            starts, sizes = _until_fault(is_sound, starts, sizes)
            buffer.skip(int(sizes.sum()))
            times_s = (seconds + fractions / ticks)[: len(starts)]
            last_s = int(times_s[-1])
            yield Batch(
                buffer.data, starts + 16, sizes - 16, times_s, np.full_like(starts, link_type)
            )

    def _pcapng(self) -> Iterator[Batch]:
        buffer, order, last_s = self._buffer, "<", 0.0
        interfaces: list[tuple[int, float]] = []  # link type, and ticks in a second

        def resumes(data: bytes, at: int) -> bool:
            if len(data) < at + 8:
                return False
            kind, size = struct.unpack_from(f"{order}2I", data, at)
            return kind == _PACKET and 32 <= size < 2000 and not size % 4

        while True:
            yield from self._wait_for(12)
            if not (head := buffer.peek(12)) or head[:4] in _PCAP:
                break
            if head[:4] == _SECTION:
                order, interfaces = ">" if head[8:9] == b"\x1a" else "<", []
            kind, size = struct.unpack_from(f"{order}2I", head.ljust(8, b"\0"))
            is_plausible = 12 <= size <= LARGEST_BLOCK_BYTES
            yield from self._wait_for(size * is_plausible)
            block = buffer.peek(size * is_plausible)
            if len(block) != size or size < 12 or block[4:8] != block[-4:]:
                is_cut = len(head) < 12 or 0 < len(block) < size
                self._recover(resumes, "is cut off" if is_cut else "is damaged")
            elif head[:4] == _SECTION:
                buffer.skip(size)
            elif kind == _INTERFACE:
                buffer.skip(size)
                interfaces.append(_parse_interface(block, order))
            elif len((batch := self._packet_blocks(order, interfaces, last_s)).starts):
                last_s = batch.times_s[-1]
                yield batch
        if not interfaces and self.problem:
            raise SourceError(f"the capture's header {self.problem}")

    def _packet_blocks(
        self, order: str, interfaces: list[tuple[int, float]], last_s: float
    ) -> Batch:
        """Take blocks until one is damaged, or changes how the rest are read."""
        starts, sizes, numbers = _walk(self._buffer, order, 4, 0)
        field = partial(numbers, n_bytes=4)
        kinds = field(starts)
        is_sound = (sizes >= 12) & (field(starts + sizes - 4) == sizes)
        is_sound &= (kinds != _INTERFACE) & (kinds != int.from_bytes(_SECTION))
        starts, sizes, kinds = _until_fault(is_sound, starts, sizes, kinds)
        self._buffer.skip(int(sizes.sum()))
        is_full = kinds == _PACKET  # a simple block has no time, and no interface but the first
        indexes, heads = np.where(is_full, field(starts + 8), 0), np.where(is_full, 28, 12)
        is_packet = is_full | (kinds == _SIMPLE_PACKET)
        kept = is_packet & (indexes < len(interfaces)) & (sizes >= heads + 4)
        if (kept != is_packet).any():
            self.problem = "is damaged"
        if not kept.any():
            return NO_PACKETS
        starts, sizes, heads, is_full = starts[kept], sizes[kept], heads[kept], is_full[kept]
        link_types, ticks = np.array(interfaces)[indexes[kept]].T
        times_s = (field(starts + 12) * 2.0**32 + field(starts + 16)) / ticks
        sizes = np.minimum(sizes - heads - 4, field(starts + np.where(is_full, 20, 8)))
        times_s = np.where(is_full, times_s, last_s)
        return Batch(self._buffer.data, starts + heads, sizes, times_s, link_types.astype(np.int64))

    def _wait_for(self, n_bytes: int) -> Iterator[Batch]:
        while not self._buffer.wait_for(n_bytes, WAIT_S):
            yield NO_PACKETS

    def _recover(self, resumes: Callable[[bytes, int], bool], problem: str = "is damaged") -> None:
        """Pass over bytes until a record seems to begin."""
        self._buffer.skip(1)
        while data := self._buffer.peek(SEARCH_BYTES + 16):
            at = next((at for at in range(min(len(data), SEARCH_BYTES)) if resumes(data, at)), None)
            self._buffer.skip(SEARCH_BYTES if at is None else at)
            if at is not None:
                problem = "is damaged"
                break
        self.problem = self.problem or problem


def _walk(buffer: Buffer, order: str, size_at: int, extra_bytes: int) -> tuple[Ints, Ints, Numbers]:
    """Where each whole record starts, its size, and a reader of their fields.

    This is the only loop that visits every packet, so it reads no more than half of each size.
    """
    data, at, starts = buffer.data, buffer.at + size_at + 3 * (order == ">"), list[int]()
    first, last = at, buffer.end - 1
    high = 1 if order == "<" else -1  # where the higher of the two bytes is
    while at < last:
        starts.append(at)
        at += data[at] + 256 * data[at + high] + extra_bytes or last
    numbers, places = Numbers(data, order), np.fromiter(starts, np.int64) - (first - buffer.at)
    sizes = numbers(places + size_at, 4) + extra_bytes
    is_sound = places + sizes <= buffer.end
    is_sound[1:] &= places[1:] == places[:-1] + sizes[:-1]
    sound_places, sound_sizes = _until_fault(is_sound, places, sizes)
    return sound_places, sound_sizes, numbers


def _until_fault(is_sound: Bools, *arrays: Ints) -> list[Ints]:
    n_sound = len(is_sound) if is_sound.all() else int(is_sound.argmin())
    return [array[:n_sound] for array in arrays]


def _parse_interface(block: bytes, order: str) -> tuple[int, float]:
    at, resolution = 16, 6
    while at < len(block) - 8:
        code, size = struct.unpack_from(f"{order}2H", block, at)
        if code == _RESOLUTION_OPTION:
            resolution = block[at + 4]
        at += 4 + -(-size // 4) * 4
    ticks = 2.0 ** (resolution & 0x7F) if resolution & 0x80 else 10.0**resolution
    return struct.unpack_from(f"{order}H", block, 8)[0], ticks
