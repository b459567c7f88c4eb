"""The kinds of file that state their own format: how each begins, and how a whole one ends."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from streamemo.sources.recordings.bytestream import Signature


@dataclass(frozen=True)
class Container:
    demuxer: str  # FFmpeg is never left to guess: it would take a playlist, and open what it names
    signatures: tuple[Signature, ...]
    needs_seeking: bool = False  # its index may come after its audio
    ends_whole: Callable[[bytes], bool] = lambda _: True  # judges a file's last bytes


def _ogg_ends_whole(tail: bytes) -> bool:
    """Its last page is all there, and is marked as the last."""
    page = tail[max(tail.rfind(b"OggS\0"), 0) :]
    if len(page) < 27:
        return False
    size = 27 + page[26] + sum(page[27 : 27 + page[26]])
    return bool(page[5] & 4) and size <= len(page) < size + 4096


def _matroska_ends_whole(tail: bytes) -> bool:
    """No element in or after the last cluster runs past the end."""
    clusters = list(re.finditer(rb"\x1f\x43\xb6\x75.{1,8}?(?=[\xe7\xbf][\x81-\x88])", tail, re.S))
    at = clusters[-1].start() if clusters else len(tail)
    while at < len(tail) and tail[at]:
        at += 9 - tail[at].bit_length()  # past the id, whose first byte gives its length
        n_bytes = 9 - int.from_bytes(tail[at : at + 1]).bit_length()
        unknown = (1 << 7 * n_bytes) - 1
        size = int.from_bytes(tail[at : at + n_bytes]) & unknown
        at += n_bytes + (size if size != unknown else 0)
    return at <= len(tail)


PROBE_BYTES = 1 << 15  # enough to tell bare frames from raw audio
ID3 = Signature(b"ID3", rb"[\2-\4]\0.[\0-\x7f]{4}")
WAV = Container("wav", (Signature(b"RIF", b"[FX]....WAVE"), Signature(b"RF64", b"....WAVE")))
MP3, AAC = Container("mp3", (ID3,)), Container("aac", (ID3,))  # bare frames, perhaps after a tag
_CONTAINERS = (
    WAV,
    MP3,
    Container("flac", (Signature(b"fLaC", rb"[\0\x80]\0\0\x22"),)),
    Container("ogg", (Signature(b"OggS\0\2", rb"\0{8}"),), ends_whole=_ogg_ends_whole),
    Container("mov", (Signature(b"\0\0\0", b".ftyp"),), needs_seeking=True),
    Container(
        "matroska",
        (Signature(b"\x1a\x45\xdf\xa3", b".{1,8}B[\x82\x86]"),),
        ends_whole=_matroska_ends_whole,
    ),
    Container("asf", (Signature(b"\x30\x26\xb2\x75\x8e\x66\xcf\x11"),)),
    Container("amr", (Signature(b"#!AMR", rb"(?:-WB)?\n"),)),
    Container("aiff", (Signature(b"FORM", b"....AIF[FC]"),), needs_seeking=True),
    Container("au", (Signature(b".snd\0\0"),)),
    Container("caf", (Signature(b"caff\0\1\0\0"),), needs_seeking=True),
    Container("nistsphere", (Signature(b"NIST_1A\n"),)),
    Container("w64", (Signature(b"riff\x2e\x91\xcf\x11"),), needs_seeking=True),
)
_OFTEN_FOLLOWED_BY = {
    "flac": ("wav", "mp3", "ogg"),
    "mp3": ("wav", "flac", "ogg"),
    "ogg": ("wav", "mp3"),
}


def identify(head: bytes) -> Container | None:
    return next((c for c in _CONTAINERS if any(s.pattern.match(head) for s in c.signatures)), None)


def ends_of(container: Container) -> Sequence[Signature]:
    """What ends a part. Each search costs time, and some kinds hold others, as Ogg holds FLAC."""
    others = _OFTEN_FOLLOWED_BY.get(container.demuxer, ())
    return [
        *container.signatures,
        *(s for c in _CONTAINERS if c.demuxer in others for s in c.signatures),
    ]


def frames_in(head: bytes, name: str = "") -> Container:
    """Which kind of bare frames these would be."""
    is_adts = re.match(rb"\xff[\xf0\xf1\xf8\xf9]", head) or name.lower().endswith(".aac")
    return AAC if is_adts else MP3
