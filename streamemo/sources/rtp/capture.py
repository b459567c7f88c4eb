"""Read the RTP in a pcap or pcapng file, on the capture's own clock."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from threading import Event

from streamemo.errors import SourceError
from streamemo.events import EndReason, NoticeKind
from streamemo.sources.access import Access
from streamemo.sources.channel_streams import LIVE_PATIENCE_S, drain
from streamemo.sources.frames import NO_STREAM, Emit, Note, Open
from streamemo.sources.options import FeedOptions
from streamemo.sources.pacing import STEP_S, Pacer
from streamemo.sources.recordings.bytestream import open_bytes
from streamemo.sources.rtp.datagrams import Address, Unwrapper
from streamemo.sources.rtp.packet import parse_rtp
from streamemo.sources.rtp.pcap import Records
from streamemo.sources.rtp.receiver import Receiver
from streamemo.sources.rtp.reorder import OPENING_PACKETS
from streamemo.sources.rtp.signalling import Signalling
from streamemo.sources.source import Source, SourceKind

FRAMES_AT_ONCE = 5000


class CaptureSource(Source):
    def __init__(self, path: Path, options: FeedOptions, name: str) -> None:
        super().__init__(name, SourceKind.FILE, path)
        self._path, self._options, self.is_paced = path, options, options.realtime

    def run(self, emit: Emit, stop: Event) -> None:
        unwrap, signalling = Unwrapper(), Signalling(self._options, cache(self._paths))
        receiver = Receiver(
            self.name,
            replace(self._options, access=Access()),
            signalling.describe,
            prefix=f"{self.name}:",
            patience_s=LIVE_PATIENCE_S if self._options.realtime else None,
        )
        explained = False

        def flush() -> None:
            nonlocal explained
            explained = explained or any(isinstance(f, Open | Note) for f in receiver.frames)
            emit(drain(receiver.frames))

        def note(kind: NoticeKind, problem: str) -> None:
            receiver.frames.append(Note(NO_STREAM, kind, f"{self.name}: {problem}"))

        with open_bytes(self._path) as stream:
            records = Records(stream)
            for _ in self._play(records, unwrap, signalling, receiver, stop):
                flush()
        if records.problem:
            problem = f"the capture {records.problem}; what can be read is analysed"
            if not receiver.note_on_each_call(NoticeKind.TRUNCATED, problem):
                note(NoticeKind.TRUNCATED, problem)
        receiver.close(EndReason.SHUTDOWN if stop.is_set() else EndReason.END_OF_INPUT)
        flush()
        if unwrap.unknown_links and not explained:
            link_type = min(unwrap.unknown_links)
            raise SourceError(f"link type {link_type} is not read: capture Ethernet or raw IP")
        if unwrap.unknown_links:
            note(
                NoticeKind.AUDIO_DROPPED,
                f"its packets of link type {min(unwrap.unknown_links)} are not read",
            )
        if unwrap.n_cut_short:
            problem = f"{unwrap.n_cut_short:,} of its packets are cut short; capture with -s 0"
            note(NoticeKind.AUDIO_DROPPED if explained else NoticeKind.NO_AUDIO, problem)
        elif not explained and not stop.is_set():
            holds = "SIP signalling but no RTP audio" if signalling.saw_sip else "no RTP audio"
            note(
                NoticeKind.NO_AUDIO,
                f"it holds {holds} (key presses and stray packets are not audio)",
            )
        flush()

    def _paths(self) -> set[tuple[Address, Address]]:
        """The sender and destination of every flow. It takes a pass of its own."""
        unwrap, counts = Unwrapper(), Counter[tuple[Address, Address, int]]()
        with open_bytes(self._path) as stream:
            for _, link_type, frame in Records(stream):
                found = unwrap(link_type, frame)
                if found and found[0] is None and (packet := parse_rtp(found[3])):
                    counts[found[1], found[2], packet.ssrc] += 1
        return {key[:2] for key, n_packets in counts.items() if n_packets >= OPENING_PACKETS}

    def _play(
        self,
        records: Records,
        unwrap: Unwrapper,
        signalling: Signalling,
        receiver: Receiver,
        stop: Event,
    ) -> Iterator[None]:
        """Feed the receiver, yielding whenever its frames should be sent on."""
        pacer, first_s, ticked_s = Pacer(stop), None, 0.0
        for now_s, link_type, frame in records:
            if abs(now_s - ticked_s) >= STEP_S:
                first_s = now_s if first_s is None else first_s
                ticked_s = now_s
                receiver.tick(now_s)
                if self._options.realtime or len(receiver.frames) >= FRAMES_AT_ONCE:
                    yield
                if self._options.realtime:
                    pacer.wait_until(now_s - first_s)
                if stop.is_set():
                    return
            if unwrapped := unwrap(link_type, frame):
                sequence, sender, destination, data = unwrapped
                if sequence is None and data[:1] >= b"\x80":
                    receiver.receive(data, sender, destination, now_s)
                elif ports := signalling.read(data, sender, destination, sequence, now_s):
                    receiver.redescribe(ports, now_s)
