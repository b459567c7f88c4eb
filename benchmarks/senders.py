"""Live calls for the benchmarks, on loopback."""

import base64
import json
import re
import socket
import struct
import subprocess
import threading
import time
import uuid

import numpy as np
import psutil
import soundfile
from websockets.frames import Frame, Opcode

from benchmarks.common import STREAMEMO, call_files, memory_mb
from streamemo.audio.codecs import decode_pcm
from streamemo.audio.segmenter import HANGOVER_S
from tests.helpers import raw

PACKET_S, PACKET_BYTES, N_SLOTS = 0.02, 160, 4
UPGRADE = (
    b"GET / HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n\r\n"
)


def call_audio(data):
    """All the real calls in a row, as packets of µ-law."""
    mulaw = raw(np.concatenate([soundfile.read(path)[0] for path in call_files(data)]), "ULAW")
    return [
        mulaw[at : at + PACKET_BYTES] for at in range(0, len(mulaw) - PACKET_BYTES, PACKET_BYTES)
    ]


class Server:
    """`listen` on a free port. Each event is stamped with the time at which it could be read."""

    def __init__(self, scheme, *flags):
        command = [*STREAMEMO, "listen", f"{scheme}://:0", *map(str, flags)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.address = "127.0.0.1", int(re.search(rb":(\d+)", self.process.stderr.readline())[1])
        self._lines = []
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def cpu_s(self):
        parent = psutil.Process(self.process.pid)
        return sum(sum(process.cpu_times()[:2]) for process in (parent, *parent.children()))

    def memory_mb(self):
        return memory_mb(self.process)

    def stop(self):
        self.process.terminate()
        self._reader.join()
        self.process.communicate()
        return [json.loads(line) | {"read_at": at} for at, line in self._lines]

    def _read(self):
        for line in self.process.stdout:
            self._lines.append((time.monotonic(), line))


class Rtp:
    scheme = "rtp"

    def __init__(self, address, packets, n_calls):
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.connect(address)
        self._packets = packets

    def send(self, call, tick, index):
        self._socket.send(
            struct.pack("!BBHII", 0x80, 0, tick & 0xFFFF, 160 * tick, call) + self._packets[index]
        )

    def bye(self, call):
        self._socket.send(struct.pack("!BBHI", 0x81, 203, 1, call))

    @staticmethod
    def call_of(event):
        return int(re.search(r"/(\w{8})#", event["stream"])[1], 16)


class AudioSocket:
    scheme = "audiosocket"

    def __init__(self, address, packets, n_calls):
        self._messages = [self.encode(packet) for packet in packets]
        self._sockets = [socket.create_connection(address) for _ in range(n_calls)]
        for call, connection in enumerate(self._sockets):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.sendall(self.greeting(uuid.UUID(int=call)))

    def send(self, call, _tick, index):
        self._sockets[call].sendall(self._messages[index])

    def greeting(self, call_id):
        return b"\x01\0\x10" + call_id.bytes

    def encode(self, packet):
        return b"\x10\x01\x40" + (decode_pcm(packet, "mulaw") * 32768).astype("<i2").tobytes()

    @staticmethod
    def call_of(event):
        return uuid.UUID(event["call"]).int


class Twilio(AudioSocket):
    scheme = "ws"

    def greeting(self, call_id):
        return UPGRADE + self._text({"event": "start", "start": {"callSid": str(call_id)}})

    def encode(self, packet):
        return self._text(
            {
                "event": "media",
                "media": {"track": "inbound", "payload": base64.b64encode(packet).decode()},
            }
        )

    @staticmethod
    def _text(message):
        return Frame(Opcode.TEXT, json.dumps(message).encode()).serialize(mask=True)


def send_live(sender, n_packets, calls, duration_s, first_tick=0):
    """Each call plays its own part of the audio. Returns when each tick of each slot went out."""
    began, sent_at = time.monotonic(), {}
    for step in range(round(duration_s / PACKET_S)):
        tick = first_tick + step
        for slot in range(N_SLOTS):
            time.sleep(max(began + (step + slot / N_SLOTS) * PACKET_S - time.monotonic(), 0))
            sent_at[tick, slot] = time.monotonic()
            for call in calls[slot::N_SLOTS]:
                sender.send(call, tick, (tick + 7919 * call) % n_packets)
    return sent_at


def delays_ms(events, sender, sent_at):
    """From sending the packet that ends an utterance's hangover to reading its event.

    Utterances near the longest are left out: they are cut with no hangover, so would seem early.
    """
    delays = []
    for event in events:
        if event["type"] == "utterance" and event["end"] - event["start"] < 2.9:
            tick = int(np.ceil(round((event["end"] + HANGOVER_S) / PACKET_S, 3))) - 1
            if at := sent_at.get((tick, sender.call_of(event) % N_SLOTS)):
                delays.append(1000 * (event["read_at"] - at))
    return delays
