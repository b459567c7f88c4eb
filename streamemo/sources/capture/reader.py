"""Read the calls in a capture, on the capture's own clock."""

import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from threading import Event

from streamemo.errors import SourceError
from streamemo.events import EndReason, NoticeKind
from streamemo.sources.access import Access
from streamemo.sources.capture.copies import CopyFilter
from streamemo.sources.capture.datagrams import RTP, Unwrapper, ends_of
from streamemo.sources.capture.pcap import NO_PACKETS, Batch, Records
from streamemo.sources.capture.signalling import Signalling
from streamemo.sources.channel_streams import LIVE_PATIENCE_S, PIPE_PATIENCE_S
from streamemo.sources.endpoint import Address
from streamemo.sources.frames import NO_STREAM, Emit, Note, Open
from streamemo.sources.options import FeedOptions
from streamemo.sources.pacing import STEP_S, Pacer
from streamemo.sources.recordings.bytestream import ByteStream, open_bytes
from streamemo.sources.rtp.packet import parse_rtp
from streamemo.sources.rtp.receiver import Receiver
from streamemo.sources.rtp.reorder import OPENING_PACKETS
from streamemo.sources.source import Source, SourceKind
from streamemo.text import count

AT_ONCE_S = 1.0  # of the capture, unless somebody is waiting for it
EXPIRE_S = 30.0
LIVE_S = 5.0  # a pipe whose packets are this close to our own clock is being captured now
FEW_BYTES = 1 << 16  # after so few from a pipe, it is cheaper to wait a little for more


class CaptureSource(Source):
    def __init__(self, path: Path, options: FeedOptions, name: str) -> None:
        super().__init__(name, SourceKind.FILE, path)
        self._path, self._options, self.is_paced = path, options, options.realtime
        self._advice: list[str] = []

    def run(self, emit: Emit, stop: Event) -> None:
        with open_bytes(self._path) as stream:
            (reader := CaptureReader(self, self._options)).read(stream, emit, stop)
        self._advice = reader.advice()

    def advice(self) -> list[str]:
        return self._advice


class CaptureReader:
    """Its source is a file or a pipe."""

    def __init__(self, source: Source, options: FeedOptions) -> None:
        self._source, self._is_paced = source, options.realtime
        self._is_pipe = source.kind is SourceKind.PIPE
        self._unwrap = Unwrapper()
        self._signalling = Signalling(options, None if self._is_pipe else self._all_paths)
        patience_s = LIVE_PATIENCE_S if options.realtime else None
        self._receiver = Receiver(
            source.name,
            replace(options, access=Access()),
            self._signalling.describe,
            prefix=f"{source.name}:",
            patience_s=PIPE_PATIENCE_S if self._is_pipe else patience_s,
        )
        self._copies = CopyFilter(self._signalling, self._receiver)
        self._ticked_s = self._expired_s = 0.0
        self._boot_s, self._step_s = time.time() - time.monotonic(), 0
        self._has_said = False  # anything: a stream or a notice
        self._told: set[str] = set()

    def read(self, stream: ByteStream, emit: Emit, stop: Event) -> None:
        records = Records(stream)

        def flush() -> None:
            frames = self._receiver.take_frames()
            self._has_said = self._has_said or any(isinstance(f, Open | Note) for f in frames)
            emit(frames)

        for _ in self._play(records, stop):
            flush()
        self._copies.flush()
        if records.problem and not stop.is_set():
            problem = f"the capture {records.problem}; what can be read is analysed"
            if not self._receiver.note_on_each_call(NoticeKind.TRUNCATED, problem):
                self._note(NoticeKind.TRUNCATED, problem)
        self._receiver.close(EndReason.SHUTDOWN if stop.is_set() else EndReason.END_OF_INPUT)
        flush()
        if (links := self._unwrap.unknown_links) and not self._has_said:
            raise SourceError(f"link type {min(links)} is not read: capture Ethernet or raw IP")
        self._tell_of_unread(NoticeKind.AUDIO_DROPPED if self._has_said else NoticeKind.NO_AUDIO)
        if not (self._has_said or self._unwrap.n_cut_short or stop.is_set()):
            holds = "SIP signalling but no" if self._signalling.n_messages else "no"
            problem = f"it holds {holds} RTP audio (key presses and stray packets are not audio)"
            self._note(NoticeKind.NO_AUDIO, problem)
        flush()

    def advice(self) -> list[str]:
        """For a user who sees no call, or no caller."""
        n_packets, n_invites = self._unwrap.n_packets, self._signalling.n_invites
        seen = (
            f"The capture had {count(n_packets, 'packet')}, with {count(n_invites, 'INVITE')} and "
            f"{count(self._copies.n_paths, 'RTP flow')}."
        )
        if not n_packets:
            return [seen, "Check tcpdump's interface and filter, and that it was given -U."]
        if not self._copies.n_paths:
            return [seen, "Mirror a port that the audio passes. Phones may send it to each other."]
        if not n_invites:
            late = "Only a call that begins after the monitor has started shows who dialled."
            return [seen, late, "Mirror the SIP too. Over TLS it cannot be read, so use SIPREC."]
        return [seen]

    def _play(self, records: Records, stop: Event) -> Iterator[None]:
        """Feed the receiver, yielding whenever its frames should be sent on."""
        pacer, first_s, sent_s = Pacer(stop), None, 0.0
        last_s, read_s = 0.0, time.monotonic()  # of the last packet, by its clock and by ours
        for batch in records:
            if batch is not NO_PACKETS:
                batch = self._on_steady_clock(batch)
                last_s, read_s = float(batch.times_s[-1]), time.monotonic()
                for now_s in self._feed(batch):
                    first_s = now_s if first_s is None else first_s
                    if self._is_paced or abs(now_s - sent_s) >= AT_ONCE_S:
                        sent_s = now_s
                        yield
                    if self._is_paced:
                        pacer.wait_until(now_s - first_s)
                    if stop.is_set():
                        return
                self._tick(last_s)
            elif (quiet_s := time.monotonic() - read_s) > PIPE_PATIENCE_S:
                self._tick(last_s + quiet_s)  # or the last call of the night would never end
            if self._is_pipe:
                self._tell_of_unread(NoticeKind.AUDIO_DROPPED, records.problem == "is damaged")
            if batch is NO_PACKETS or not self._source.can_wait:
                yield
            is_trickle = not self._source.can_wait and batch.sizes.sum() < FEW_BYTES
            if stop.wait(STEP_S * is_trickle):
                return

    def _on_steady_clock(self, batch: Batch) -> Batch:
        """If it is being captured now, a change to the time of day must not disturb a call."""
        is_live = self._is_pipe and abs(time.time() - batch.times_s[-1]) < LIVE_S
        self._source.can_wait = not is_live
        if is_live:
            self._step_s = round(time.time() - time.monotonic() - self._boot_s)
        return batch._replace(times_s=batch.times_s - self._step_s)

    def _feed(self, batch: Batch) -> Iterator[float]:
        """Yields the time at each step of the clock."""
        receive, ticked_s = self._copies.receive, self._ticked_s
        for datagram in self._unwrap(batch):
            now_s, path, sequence, data = datagram
            if not -STEP_S < now_s - ticked_s < STEP_S:
                self._tick(ticked_s := now_s)
                yield now_s
            if sequence == RTP:
                receive(path, data, now_s)
            elif ports := self._signalling.read(datagram):
                self._copies.redescribe(ports, now_s)

    def _tick(self, now_s: float) -> None:
        self._ticked_s = now_s
        self._copies.tick(now_s)
        self._receiver.tick(now_s)
        if abs(now_s - self._expired_s) > EXPIRE_S:
            self._expired_s = now_s
            paths = self._copies.paths.values()
            ports = {end[1] for path in paths for end in (path.sender, path.destination)}
            self._signalling.expire(now_s, {path.media.dialog for path in paths}, ports)

    def _tell_of_unread(self, kind: NoticeKind, is_damaged: bool = False) -> None:
        """Each cause is told once."""
        problems = {
            f"its packets of link type {n} are not read" for n in self._unwrap.unknown_links
        }
        if self._unwrap.n_cut_short:
            problems.add("some of its packets are cut short; capture with -s 0")
        if is_damaged and not self._source.can_wait:  # its end may be days away
            problems.add("the capture is damaged, so some packets are lost")
        for problem in sorted(problems - self._told):
            self._note(kind, problem)
        self._told |= problems

    def _note(self, kind: NoticeKind, problem: str) -> None:
        self._receiver.frames.append(Note(NO_STREAM, kind, f"{self._source.name}: {problem}"))

    def _all_paths(self) -> set[tuple[Address, Address]]:
        """The sender and destination of every flow. It takes a pass of its own."""
        unwrap, counts = Unwrapper(), Counter[tuple[bytes, int]]()
        with open_bytes(self._source.path) as stream:
            for batch in Records(stream):
                for _, path, sequence, data in unwrap(batch):
                    if sequence == RTP and (packet := parse_rtp(data)):
                        counts[path, packet.ssrc] += 1
        return {ends_of(path) for (path, _), n in counts.items() if n >= OPENING_PACKETS}
