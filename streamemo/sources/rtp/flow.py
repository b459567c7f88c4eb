"""Turn one flow's ordered packets into audio and gaps on its own timeline."""

from collections import Counter
from collections.abc import Callable

from streamemo.audio.formats import FRAME_SIZES, Format
from streamemo.events import EndReason, NoticeKind
from streamemo.sources.channel_streams import Tracks
from streamemo.sources.frames import NO_STREAM, Frame, Note
from streamemo.sources.options import UNKNOWN
from streamemo.sources.rtp.flow_description import FlowDescription
from streamemo.sources.rtp.l16_format import MEASURE_S, MOST_MEASURED, measure_l16
from streamemo.sources.rtp.packet import HEADER_BYTES, Packet, follows
from streamemo.sources.rtp.payloads import COMFORT_NOISE, KEY_PRESS, STATIC_PAYLOADS, Payload
from streamemo.sources.rtp.reorder import OPENING_PACKETS, Reorderer, distance

# A timestamp this much further on than the clock, or any way back, was reset by the sender.
LONGEST_JUMP_S = 60.0
ROUNDING_TICKS = 2
# SRTP appends a tag, so its payloads overrun their timestamps. Each overrun scores 2 and each
# fit -1, which also catches encrypted Opus, whose stated lengths are random.
ENCRYPTED_SCORE, HIGHEST_SCORE = 6, 30  # it is clear again when the score is back at 0
# Lost packets take time. More missing numbers than the time could hold, and these few, are the
# sender's renumbering.
SPARE_PACKETS = 10
LONGEST_UNSEEN_LOSS_S = 5.0  # beyond the time that passed here, since packets may come in bursts
_OFTEN_MISLABELLED = {number: STATIC_PAYLOADS[number] for number in (10, 11)}


class Flow:
    """`opening` is called at its first audio, and may return a flow whose stream it takes over."""

    def __init__(
        self,
        out: list[Frame],
        name: str,
        source: str,
        sender: str,
        media: FlowDescription,
        patience_s: float | None,
        opening: Callable[[], Flow | None],
    ) -> None:
        self.reorderer = Reorderer(self._deliver)
        self.media = media
        self.tracks: Tracks | None = None
        self.last_packet_s, self.n_packets = 0.0, 0
        self._stalled_s = 0.0  # the receiver's own, in which packets may have been dropped
        self._opening = opening
        self._held: list[tuple[Packet, int]] = []  # while their format is measured
        self._measured: Payload | None = None
        self._out, self._name, self._source, self._patience_s = out, name, source, patience_s
        self._sender = sender
        self._payload: Payload | None = None
        self._next_timestamp = self._last_timestamp = self._last_ticks = 0
        self._last_arrived_s = 0.0
        self._last_duration_s = 0.0
        self._n_missing = 0
        self._n_undecoded: Counter[int] = Counter()
        self._overrun_score = 0
        self._encrypted = self._noted_encrypted = False
        self._needs_resync = False  # after a codec that cannot be decoded
        self._is_plain = False  # whether the last payload was whole frames, which can be joined
        self._model: Packet | None = None  # the last, if the next may be just like it
        self._run: list[bytes] = []  # the payloads that have followed it so

    def receive(self, packet: Packet) -> None:
        self.end_run()
        self.last_packet_s = packet.arrived_s
        self.n_packets += 1
        self.reorderer.push(packet)
        is_plain = self._is_plain and self.reorderer.is_settled_at(packet)
        self._model = packet if is_plain and not self._held else None

    def continues_with(self, data: bytes, now_s: float) -> bool:
        """Take a packet that is just what was due, as nearly all are. It waits for `pass_run`."""
        model, run = self._model, self._run
        if model and follows(data, model, len(run) + 1, self._last_ticks):
            run.append(data[HEADER_BYTES:])
            self.last_packet_s = now_s
            self.n_packets += 1
            return True
        return False

    def pass_run(self) -> None:
        if (run := self._run) and (model := self._model) and self.tracks:
            self.tracks.audio(b"".join(run))
            model.sequence = model.sequence + len(run) & 0xFFFF
            model.timestamp = model.timestamp + len(run) * self._last_ticks & 0xFFFFFFFF
            self.reorderer.go_on_from(model)
            self._last_timestamp, self._last_arrived_s = model.timestamp, self.last_packet_s
            self._next_timestamp = model.timestamp + self._last_ticks & 0xFFFFFFFF
            run.clear()

    def end_run(self) -> None:
        """The next packet is examined in full."""
        self.pass_run()
        self._model = None

    def discount_stall(self, stalled_s: float, now_s: float) -> None:
        """The receiver was not listening for this long, which is no silence of the sender's."""
        self.end_run()
        self.last_packet_s = min(self.last_packet_s + stalled_s, now_s)
        self._stalled_s += stalled_s

    def hand_over(self, now_s: float) -> Tracks | None:
        """Give up its stream, for a flow that goes on with it from `now_s`."""
        self.end_run()
        self.reorderer.flush()
        tracks, self.tracks = self.tracks, None
        gap_s = now_s - self._last_arrived_s - self._last_duration_s
        if tracks and gap_s > 1e-3:
            tracks.gap(gap_s)
        return tracks

    def close(self, reason: EndReason, resumable_s: float) -> None:
        self.end_run()
        self.reorderer.flush()
        self.release_held()
        if self.tracks:
            if 0 < self._n_missing <= SPARE_PACKETS:
                self.tracks.gap(0.0, lost=True, n_packets=self._n_missing)
            self.tracks.close(reason, resumable_s, self._last_arrived_s + self._last_duration_s)
            self.tracks = None

    def release_held(self) -> None:
        """Decide the format of any packets that are held, and pass them on."""
        if held := self._held:
            number, self._held = held[0][0].payload_type, []
            alike = [packet for packet, _ in held if packet.payload_type == number]
            self._measured = measure_l16(alike, _OFTEN_MISLABELLED[number])
            for packet, n_missing in held:
                self._deliver(packet, n_missing)

    def _deliver(self, packet: Packet, n_missing: int) -> None:
        payload, self._is_plain = self.media.payloads.get(packet.payload_type), False
        if self._held or (payload and payload is _OFTEN_MISLABELLED.get(packet.payload_type)):
            if self._measured is None:
                self._hold(packet, n_missing)
                return
            payload = self._measured
        self._n_missing += n_missing
        if payload is None or payload.format is None:
            self._not_audio(packet, payload)
            return
        if payload is not self._payload or self.tracks is None:
            self.tracks = self._switch(packet, payload, payload.format)
        if self._needs_resync:
            self._next_timestamp, self._needs_resync = packet.timestamp, False
        overran = False
        if packet.timestamp != self._next_timestamp or self._n_missing:
            step = distance(packet.timestamp, self._last_timestamp, 32)
            overran = 0 < step < self._last_ticks - ROUNDING_TICKS
            self._fill_gap(packet, self.tracks, payload.clock_hz)

        data, audio_format = packet.payload, payload.format
        n_samples = audio_format.n_samples(data) // payload.n_channels
        n_bytes = FRAME_SIZES.get(audio_format.codec, (1, 0))[0] * payload.n_channels
        if extra := len(data) % n_bytes:
            data = data[:-extra]
            overran |= (audio_format.codec, extra) != ("g729", 2)  # that is its silence frame
        overran |= not n_samples and bool(data)  # its frames make no sense
        if overran or self._overrun_score or self.media.encrypted:
            self._check_encryption(overran)
        if n_samples and not self._encrypted:
            self.tracks.audio(data)
            self._last_duration_s = n_samples / audio_format.sample_rate
            self._is_plain = audio_format.codec in FRAME_SIZES and not (
                extra or self._overrun_score > 0
            )
        self._last_timestamp = packet.timestamp
        self._last_ticks = n_samples * payload.clock_hz // audio_format.sample_rate
        n_decoded = 0 if self._encrypted else self._last_ticks  # the rest becomes a gap
        self._next_timestamp = packet.timestamp + n_decoded & 0xFFFFFFFF
        self._last_arrived_s = packet.arrived_s

    def _hold(self, packet: Packet, n_missing: int) -> None:
        self._held.append((packet, n_missing))
        held_s = packet.arrived_s - self._held[0][0].arrived_s
        if held_s >= MEASURE_S or len(self._held) >= MOST_MEASURED:
            self.release_held()

    def _switch(self, packet: Packet, payload: Payload, audio_format: Format) -> Tracks:
        previous, self._payload = self._payload, payload
        if previous is None or previous.clock_hz != payload.clock_hz:
            self._next_timestamp, self._last_ticks = packet.timestamp, 0
        if previous is None and (earlier := self._opening()):
            self.tracks = earlier.hand_over(packet.arrived_s)
        if self.tracks and len(self.tracks.streams) == payload.n_channels:
            self.tracks.reformat(audio_format)
            if previous is None:
                self.tracks.retag(self.media.parameters)
            return self.tracks
        if self.tracks:
            self.tracks.close(EndReason.FORMAT_CHANGED)
        roles = self.media.roles
        if payload.n_channels == 1 and len(set(roles)) > 1:
            roles = (UNKNOWN,)  # a flow is one side, and not the two mixed
        return Tracks(
            self._out,
            self._name,
            self._source,
            audio_format,
            payload.n_channels,
            call=self.media.call,
            roles=roles,
            patience_s=self._patience_s,
            clock_s=packet.arrived_s,
            parameters=self.media.parameters,
            sender=self._sender,
        )

    def _fill_gap(self, packet: Packet, tracks: Tracks, clock_hz: int) -> None:
        """Account for the time between the last audio and this packet."""
        n_ticks = distance(packet.timestamp, self._next_timestamp, 32)
        gap_s, waited_s = n_ticks / clock_hz, packet.arrived_s - self._last_arrived_s
        n_missing, self._n_missing = self._n_missing, 0
        longest_s = LONGEST_JUMP_S if n_missing <= SPARE_PACKETS else LONGEST_UNSEEN_LOSS_S
        if gap_s > waited_s + self._stalled_s + longest_s or gap_s < -max(
            self._last_duration_s, 0.2
        ):
            gap_s = max(waited_s - self._last_duration_s, 0.0)
            n_missing *= n_missing <= SPARE_PACKETS
        elif abs(n_ticks) <= ROUNDING_TICKS:
            gap_s = 0.0
        if (n_missing - SPARE_PACKETS) * self._last_duration_s > 1.1 * max(gap_s, 0.0):
            n_missing = 0
        lost_s = min(max(gap_s, 0.0), n_missing * self._last_duration_s)
        if n_missing:
            tracks.gap(lost_s, lost=True, n_packets=n_missing)
        if gap_s - lost_s > 1e-6:
            (tracks.unread if self._encrypted else tracks.gap)(gap_s - lost_s)
        self._next_timestamp, self._last_arrived_s = packet.timestamp, packet.arrived_s

    def _not_audio(self, packet: Packet, payload: Payload | None) -> None:
        name = payload.name if payload else None
        if name == COMFORT_NOISE:
            if self.tracks and self._payload:
                self._fill_gap(packet, self.tracks, self._payload.clock_hz)
            return
        if name == KEY_PRESS or (payload is None and len(packet.payload) in (0, 4)):
            return
        number = packet.payload_type
        self._n_undecoded[number] += 1
        if self._n_undecoded[number] == OPENING_PACKETS:
            if payload is None:
                problem = f"name its codec, as in --payload {number}=L16/16000"
            else:
                problem = f"{name} is not supported"
            self._note(
                NoticeKind.UNKNOWN_PAYLOAD, f"payload type {number} is not decoded: {problem}"
            )
        if self.tracks and self._n_undecoded[number] >= OPENING_PACKETS:
            # Its timestamps' clock is unknown too, so its time is taken from its arrival.
            self.tracks.unread(max(packet.arrived_s - self._last_arrived_s, 0.0))
            self._last_arrived_s, self._n_missing, self._needs_resync = packet.arrived_s, 0, True

    def _check_encryption(self, overran: bool) -> None:
        score = min(self._overrun_score + (2 if overran else -1), HIGHEST_SCORE)
        self._overrun_score = HIGHEST_SCORE if self.media.encrypted else score
        self._encrypted = self._overrun_score >= (1 if self._encrypted else ENCRYPTED_SCORE)
        if self._encrypted and not self._noted_encrypted:
            self._noted_encrypted = True
            self._note(
                NoticeKind.ENCRYPTED,
                "the audio is encrypted (SRTP), or its payload type is mapped to the wrong codec; "
                "it is not analysed",
            )

    def _note(self, kind: NoticeKind, message: str) -> None:
        if self.tracks:
            self.tracks.note(kind, message)
        else:
            self._out.append(Note(NO_STREAM, kind, f"{self._name}: {message}"))
