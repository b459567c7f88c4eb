"""Asterisk's AudioSocket: a kind byte, a 16-bit length and a payload. No I/O."""

import uuid
from dataclasses import replace

from streamemo.audio.formats import Format
from streamemo.events import EndReason, NoticeKind
from streamemo.sources.options import G711
from streamemo.sources.tcp.session import Call

HANG_UP, CALL_ID, KEY_PRESS, AUDIO, ERROR = 0x00, 0x01, 0x03, 0x10, 0xFF
_RATES = (8000, 12000, 16000, 24000, 32000, 44100, 48000, 96000, 192000)
_NARROW_CODECS = ("s16le", *G711)
_FORMATS = {AUDIO + index: Format("s16le", rate) for index, rate in enumerate(_RATES)}


class AudioSocketSession:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._buffer = b""
        self._formats = _FORMATS
        self._warned = False
        if call.options.codec in G711:
            self._formats = {**_FORMATS, AUDIO: Format(call.options.codec, 8000)}

    def receive(self, data: bytes) -> bytes:
        data, at = self._buffer + data, 0
        while len(data) >= at + 3 and not self._call.finished:
            end = at + 3 + (data[at + 1] << 8 | data[at + 2])
            if end > len(data):
                break
            self._frame(data[at], data[at + 3 : end])
            at = end
        self._buffer = data[at:]
        return b""  # Asterisk would play anything that it received

    def _frame(self, kind: int, payload: bytes) -> None:
        call = self._call
        if audio_format := self._formats.get(kind):
            if kind == AUDIO:  # the channel driver labels G.711 as 8 kHz PCM
                audio_format = call.sniff(audio_format, _NARROW_CODECS, payload)
            call.track(audio_format, 1, call.options.roles).audio(payload)
        elif kind == CALL_ID and len(payload) == 16:
            call.options = replace(
                call.options, call=call.options.call or str(uuid.UUID(bytes=payload))
            )
            call.admitted = True
        elif kind == HANG_UP:
            call.finish(EndReason.HANGUP)
        elif kind != KEY_PRESS and not self._warned:
            self._warned = True
            problem = "Asterisk reports an error" if kind == ERROR else f"unknown frame {kind:#04x}"
            call.note(NoticeKind.BAD_MESSAGE, problem)
