"""Read the RTP in a pcap or pcapng file, on the capture's own clock."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from typing import Any

import dpkt

from streamemo.errors import SourceError
from streamemo.sources.access import Access
from streamemo.sources.frames import NO_STREAM, Emit, Note, Open
from streamemo.sources.options import FeedOptions
from streamemo.sources.pacing import STEP_S, Pacer
from streamemo.sources.rtp.datagrams import UDP, Unwrapper
from streamemo.sources.rtp.receiver import Receiver
from streamemo.sources.rtp.signalling import Signalling
from streamemo.sources.tracks import LIVE_PATIENCE_S, drain

FRAMES_AT_ONCE = 5000
_DAMAGE = (dpkt.Error, struct.error, ValueError, OverflowError, MemoryError)


@dataclass(frozen=True)
class CaptureSource:
    path: Path
    options: FeedOptions
    name: str
    live, recorded = False, True

    def run(self, emit: Emit, stop: Event) -> None:
        signalling = Signalling(self.options)
        receiver = Receiver(
            self.name,
            replace(self.options, access=Access()),
            signalling.describe,
            prefix=f"{self.name}:",
            patience_s=LIVE_PATIENCE_S if self.options.realtime else None,
        )
        explained = False

        def flush() -> None:
            nonlocal explained
            explained = explained or any(isinstance(f, Open | Note) for f in receiver.frames)
            emit(drain(receiver.frames))

        with self.path.open("rb") as file:
            try:
                reader = dpkt.pcap.UniversalReader(file)
                unwrap = Unwrapper(reader.datalink())
                for _ in self._play(reader, unwrap, signalling, receiver, stop):
                    flush()
            except _DAMAGE as error:
                receiver.close("error")
                flush()
                raise SourceError("the capture is cut off or damaged") from error
        receiver.close("shutdown" if stop.is_set() else "end_of_input")
        flush()
        if unwrap.n_cut_short:
            problem = f"{unwrap.n_cut_short:,} of its packets are cut short; capture with -s 0"
            if unwrap.n_cut_short == 1:
                problem = "the file is cut off in the middle of a packet"
            kind = "audio_dropped" if explained else "no_audio"
            emit([Note(NO_STREAM, kind, f"{self.name}: {problem}")])
        elif not explained and not stop.is_set():
            holds = "SIP signalling but no RTP audio" if signalling.saw_sip else "no RTP audio"
            problem = f"it holds {holds} (key presses and stray packets are not audio)"
            emit([Note(NO_STREAM, "no_audio", f"{self.name}: {problem}")])

    def _play(
        self,
        reader: Any,
        unwrap: Unwrapper,
        signalling: Signalling,
        receiver: Receiver,
        stop: Event,
    ) -> Iterator[None]:
        """Feed the receiver, yielding whenever its frames should be sent on."""
        pacer, first_s, ticked_s = Pacer(stop), None, 0.0
        for timestamp, frame in reader:
            now_s = float(timestamp)
            if abs(now_s - ticked_s) >= STEP_S:
                first_s = now_s if first_s is None else first_s
                ticked_s = now_s
                receiver.tick(now_s)
                if self.options.realtime or len(receiver.frames) >= FRAMES_AT_ONCE:
                    yield
                if self.options.realtime:
                    pacer.wait_until(now_s - first_s)
                if stop.is_set():
                    return
            if unwrapped := unwrap(frame):
                protocol, sender, destination, data = unwrapped
                if protocol == UDP and data[:1] >= b"\x80":
                    receiver.receive(data, sender, destination, now_s)
                elif described := signalling.read(data):
                    receiver.redescribe(described)
