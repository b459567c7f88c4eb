"""Microphones, through PortAudio."""

import queue
import time
from dataclasses import dataclass
from threading import Event
from typing import Any

import numpy as np

from streamemo.arrays import Floats
from streamemo.audio.formats import Format
from streamemo.errors import SourceError
from streamemo.events import NoticeKind
from streamemo.sources.channel_streams import LIVE_PATIENCE_S, Tracks, drain
from streamemo.sources.frames import Emit, Frame, Note
from streamemo.sources.source import Source, SourceKind

BLOCK_S = 0.02
MUTE_AFTER_S = 3.0
LOST_AFTER_S = 3.0
RETRY_S = 1.0
MUTE = (
    "the microphone gives only zeros: unmute it or, on macOS, allow this terminal under "
    "System Settings > Privacy & Security > Microphone"
)


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    n_channels: int
    sample_rate: int
    is_default: bool


def _sounddevice() -> Any:
    try:
        import sounddevice
    except OSError as error:
        raise SourceError(
            "the microphone needs PortAudio: install it (Debian and Ubuntu: apt install "
            "libportaudio2), or listen to a file, a pipe or a network feed"
        ) from error
    return sounddevice


def list_devices() -> list[Device]:
    """Every input device. Raises SourceError if there is none."""
    portaudio = _sounddevice()
    default = portaudio.default.device[0]
    devices = [
        Device(index, info["name"], n_channels, round(info["default_samplerate"]), index == default)
        for index, info in enumerate(portaudio.query_devices())
        if (n_channels := info["max_input_channels"])
    ]
    if not devices:
        raise SourceError(
            "no microphone was found: connect one, or listen to a file, a pipe or a network feed"
        )
    return devices


def find_device(wanted: str) -> Device:
    """By index or by part of its name; the default device when `wanted` is empty."""
    devices = sorted(list_devices(), key=lambda d: (d.name != wanted, not d.is_default))
    for device in devices:
        if (
            str(device.index) == wanted
            if wanted.isdigit()
            else wanted.lower() in device.name.lower()
        ):
            return device
    raise SourceError(f"no microphone matches {wanted!r}: `streamemo devices` lists them")


class MicrophoneSource(Source):
    """Survives overflows, and waits for a device that goes away to come back."""

    def __init__(self, wanted: str = "", roles: tuple[str, ...] = ()) -> None:
        self.device = find_device(wanted)
        super().__init__(f"mic:{self.device.name}", SourceKind.MICROPHONE)
        self._roles = roles
        self._blocks: queue.SimpleQueue[tuple[Floats, bool]] = queue.SimpleQueue()

    def run(self, emit: Emit, stop: Event) -> None:
        frames: list[Frame] = []
        stream = self._open()
        tracks = Tracks(
            frames,
            self.name,
            self.name,
            Format("f32le", self.device.sample_rate),
            roles=self._roles,
            patience_s=LIVE_PATIENCE_S,
        )
        number = tracks.streams[0]
        zeros_s = 0.0
        try:
            while not stop.is_set():
                emit(drain(frames))
                try:
                    block, overflowed = self._blocks.get(timeout=LOST_AFTER_S)
                except queue.Empty:
                    lost_at = time.monotonic() - LOST_AFTER_S
                    message = "the microphone stopped; waiting for it"
                    emit([Note(number, NoticeKind.DEVICE_LOST, message)])
                    stream.close()
                    if reopened := self._reopen(stop):
                        stream = reopened
                        frames.append(Note(number, NoticeKind.RESUMED, "the microphone is back"))
                    tracks.gap(time.monotonic() - lost_at, lost=True)
                    continue
                if overflowed:
                    tracks.note(NoticeKind.AUDIO_DROPPED, "the microphone overflowed")
                zeros_s = -np.inf if block.any() else zeros_s + BLOCK_S
                if zeros_s >= MUTE_AFTER_S:
                    zeros_s = -np.inf
                    frames.append(Note(number, NoticeKind.SILENT_MICROPHONE, MUTE))
                tracks.audio(block.tobytes())
        finally:
            stream.close()

    def _open(self) -> Any:
        portaudio = _sounddevice()
        try:
            stream = portaudio.InputStream(
                device=self.device.index,
                channels=min(self.device.n_channels, 2),
                samplerate=self.device.sample_rate,
                blocksize=round(BLOCK_S * self.device.sample_rate),
                dtype="float32",
                callback=self._receive,
            )
            stream.start()
        except portaudio.PortAudioError as error:
            raise SourceError(
                f"cannot record ({error.args[0]}): choose another from `streamemo devices`"
            ) from error
        return stream

    def _reopen(self, stop: Event) -> Any:
        while not stop.wait(RETRY_S):
            try:
                return self._open()
            except SourceError:
                continue
        return None

    def _receive(self, block: Floats, _size: int, _time: object, status: Any) -> None:
        self._blocks.put((block.mean(axis=1), status.input_overflow))
