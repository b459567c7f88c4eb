"""What each RTP payload type carries (RFC 3551)."""

import re
from dataclasses import dataclass

from streamemo.audio.formats import COMPRESSED_RATES, MOST_CHANNELS, Format
from streamemo.errors import SourceError

_CODECS = {
    **{"PCMU": "mulaw", "PCMA": "alaw", "L16": "s16be", "L8": "u8"},
    **{"G722": "g722", "G729": "g729", "G729A": "g729", "GSM": "gsm", "OPUS": "opus"},
    **{"AMR": "amr", "AMR-WB": "amr_wb", "SPEEX": "speex"},
}
CODEC_NAMES = ", ".join(_CODECS)
COMFORT_NOISE, KEY_PRESS = "CN", "TELEPHONE-EVENT"
_RATES = {"amr": (8000,), "amr_wb": (16000,), "speex": (8000, 16000, 32000)}
_CLOCKS = {"g722": 8000, **{c: r for c, r in COMPRESSED_RATES.items() if c != "g722"}}


@dataclass(frozen=True)
class Payload:
    name: str
    clock_hz: int
    format: Format | None  # None where it is not audio that can be decoded
    n_channels: int = 1


def parse_rtpmap(text: str) -> Payload:
    """`L16/16000` or `opus/48000/2`, as SDP writes it."""
    match = re.fullmatch(r"([\w.-]+)(?:/(\d{1,6})(?:/(\d{1,2}))?)?", text.strip(), re.ASCII)
    if not match:
        raise SourceError(f"{text!r} is not NAME/RATE, such as L16/16000")
    name, n_channels = match[1].upper(), int(match[3] or 1)
    codec = _CODECS.get(name)
    if codec is None:
        return Payload(name, 8000, None)
    if rates := _RATES.get(codec):
        rate = int(match[2] or rates[0])
        return Payload(
            name, rate, Format(codec, rate) if rate in rates and n_channels == 1 else None
        )
    if codec in COMPRESSED_RATES:  # their rates are fixed, and Opus states 2 channels for mono too
        return Payload(name, _CLOCKS[codec], Format(codec, COMPRESSED_RATES[codec]))
    if (not match[2] and name.startswith("L")) or not 1 <= n_channels <= MOST_CHANNELS:
        raise SourceError(f"{text!r} needs a rate and channels that can be, such as L16/16000/1")
    rate = int(match[2] or 8000)
    return Payload(name, rate, Format(codec, rate), n_channels)


def parse_mapping(text: str) -> tuple[int, Payload]:
    """The value of `--payload`: `118=L16/16000`."""
    number, _, rtpmap = text.partition("=")
    if not re.fullmatch(r"\d{1,3}", number.strip(), re.ASCII) or int(number) > 127 or not rtpmap:
        raise SourceError(f"--payload takes TYPE=NAME/RATE, such as 118=L16/16000, not {text!r}")
    payload = parse_rtpmap(rtpmap)
    if payload.format is None and payload.name not in (COMFORT_NOISE, KEY_PRESS):
        raise SourceError(f"--payload cannot decode {payload.name}: use {CODEC_NAMES}")
    return int(number), payload


STATIC_PAYLOADS = {
    number: parse_rtpmap(rtpmap)
    for number, rtpmap in {
        **{0: "PCMU", 3: "GSM", 4: "G723", 8: "PCMA", 9: "G722", 10: "L16/44100/2"},
        **{11: "L16/44100", 13: COMFORT_NOISE, 18: "G729", 19: COMFORT_NOISE},
    }.items()
}
