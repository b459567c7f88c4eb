"""SIP messages (RFC 3261): find them in bytes, read them, and write replies.

sippy does not serve: it has no TCP or TLS, fails on `tel:` addresses and quoted boundaries, counts
a body in characters, and prints its complaints on standard output, which is our log.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

LARGEST_MESSAGE_BYTES = 1 << 17
_FIRST_LINE = re.compile(rb"(?:SIP/2\.0 (\d\d\d)\b.{0,200}|([A-Z]{3,15}) \S+ SIP/2\.0\r?)\n")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_LENGTH = re.compile(rb"^(?:content-length|l)[ \t]*:[ \t]*(\d{1,9})", re.I | re.M)
_FOLD = re.compile(r"\r?\n[ \t]+")
_SEQUENCE = re.compile(r"(\d{1,10})\s+(\w+)", re.ASCII)
# A display name may hold anything.
_ADDRESS = re.compile(r"""(?:"(?:[^"\\]|\\.)*+"\s*+|[^"<]*+)<([^>]*+)>(.*)|([^;]*+)(.*)""", re.S)
_SDP = re.compile(rb"^m=\w+ \d", re.M)
_METADATA = re.compile(rb"<(?:[\w.-]{1,40}:)?recording")
_LONG_NAMES = {
    **{"i": "call-id", "f": "from", "t": "to", "v": "via", "m": "contact"},
    **{"c": "content-type", "k": "supported", "x": "session-expires"},
}
_ECHOED = ("Via", "Record-Route", "From", "To", "Call-ID", "CSeq")


@dataclass(frozen=True)
class Message:
    method: str  # of the request, or of the one that is answered
    status: int | None
    number: int | None  # its CSeq
    headers: Mapping[str, list[str]]  # by their long names, in lower case
    body: bytes

    def header(self, name: str) -> str:
        return self.headers.get(name, [""])[0]

    def options(self, name: str) -> set[str]:
        """The words in a header such as Require."""
        return set(" ".join(self.headers.get(name, [])).lower().replace(",", " ").split())

    def address(self, name: str) -> str:
        """The URI in From or To."""
        return _split_address(self.header(name))[0]

    def tag(self, name: str) -> str | None:
        return parameter(_split_address(self.header(name))[1], "tag")

    @property
    def call(self) -> str:
        return self.header("call-id")

    @property
    def says_siprec(self) -> bool:
        options = self.options("require") | self.options("supported")
        return "siprec" in options or "+sip.src" in self.header("contact").lower()

    def contents(self) -> tuple[str | None, bytes | None]:
        """Its SDP and its recording metadata. Senders mislabel them, so each is known by sight."""
        parts = _parts(self.body, self.header("content-type"))
        metadata = next(filter(_METADATA.search, parts), None)
        sdp = next((part for part in parts if part is not metadata and _SDP.search(part)), None)
        return sdp.decode(errors="replace") if sdp else None, metadata


def parse_message(data: bytes) -> Message | None:
    """None for anything that is not SIP."""
    data = data.lstrip()
    if not (first := _FIRST_LINE.match(data)):
        return None
    head, body, *_ = *_BLANK_LINE.split(data, 1), b""
    headers: dict[str, list[str]] = {}
    for line in _FOLD.sub(" ", head.decode(errors="surrogateescape")).split("\n")[1:]:
        name, _colon, value = line.partition(":")
        name = name.strip().lower()
        headers.setdefault(_LONG_NAMES.get(name, name), []).append(value.replace("\r", "").strip())
    sequence = _SEQUENCE.match(headers.get("cseq", [""])[0])
    return Message(
        first[2].decode() if first[2] else sequence[2] if sequence else "INVITE",
        int(first[1]) if first[1] else None,
        int(sequence[1]) if sequence else None,
        headers,
        body,
    )


def find_message(data: bytes) -> tuple[int, int] | None:
    """Where the first whole message in bytes from TCP begins and ends."""
    first = b"SIP/2.0" in data and _FIRST_LINE.search(data)
    if not first or not (blank := _BLANK_LINE.search(data, first.start())):
        return None
    length = _LENGTH.search(data, first.start(), blank.end())
    has_body = b"\ncontent-type" in data[first.start() : blank.end()].lower()
    end = blank.end() + int(length[1]) if length else len(data) if has_body else blank.end()
    return (first.start(), end) if end <= len(data) else None


def parameter(text: str, name: str) -> str | None:
    """From `;name=value`. It is empty if it has no value."""
    match = re.search(rf";\s*+{name}\b\s*+(?:=\s*+([^;,\s]*))?", text, re.I)
    return match and (match[1] or "")


def write_reply(
    request: Message, status: str, tag: str, headers: Iterable[str] = (), sdp: str = ""
) -> bytes:
    """`tag` is added to its To, unless that has one."""
    lines = [f"SIP/2.0 {status}"]
    for name in _ECHOED:
        added = f";tag={tag}" if name == "To" and request.tag("to") is None else ""
        lines += [f"{name}: {value}{added}" for value in request.headers.get(name.lower(), [])]
    lines += [*headers, *["Content-Type: application/sdp"] * bool(sdp)]
    return _encode("\r\n".join([*lines, f"Content-Length: {len(_encode(sdp))}", "", sdp]))


def _split_address(value: str) -> tuple[str, str]:
    """Its URI, and the parameters after that."""
    match = _ADDRESS.fullmatch(value)
    assert match
    return (match[3].strip(), match[4]) if match[1] is None else (match[1], match[2])


def _parts(body: bytes, kind: str) -> list[bytes]:
    """Each without its headers. The `email` package takes quadratic time over nested parts."""
    boundary = re.search(r'boundary\s*=\s*(?:"([^"]+)"|([^;\s]+))', kind, re.I)
    if not boundary:
        return [body]
    parts = (b"\n" + body).split(b"\n--" + _encode(boundary[1] or boundary[2]))
    return [_BLANK_LINE.split(part, 1)[-1].removesuffix(b"\r") for part in parts[1:]]


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
