"""A border controller's side of SIPREC, for the tests and the benchmarks."""

import itertools
import re
import socket
from dataclasses import dataclass

CUSTOMER, AGENT = "sip:+447700900123@carrier.example", "sip:2042@pbx.example"
_numbers = itertools.count(1)


def metadata(session="S1", senders=((CUSTOMER, 1), (AGENT, 2)), mode="complete"):
    """As RFC 7865 has it. A party whose label is None sends nothing."""
    parts = [f"<datamode>{mode}</datamode>", f'<session session_id="{session}"/>']
    for uri, label in senders:
        parts.append(f'<participant participant_id="{uri}"><nameID aor="{uri}"/></participant>')
        if label is not None:
            parts.append(f'<stream stream_id="s{label}"><label>{label}</label></stream>')
        sent = "" if label is None else f"<send>s{label}</send>"
        parts.append(
            f'<participantstreamassoc participant_id="{uri}">{sent}</participantstreamassoc>'
        )
    body = "\n".join(parts)
    root = '<recording xmlns="urn:ietf:params:xml:ns:recording:1">'
    return f'<?xml version="1.0"?>\n{root}{body}</recording>'


def audio_line(label, port=9, direction="sendonly", media="RTP/AVP 0 8 101", *attributes):
    attributes = ["rtpmap:101 telephone-event/8000", f"label:{label}", direction, *attributes]
    return "\r\n".join([f"m=audio {port} {media}", *(f"a={each}" for each in attributes)])


def offer(*lines, host="127.0.0.1"):
    head = ["v=0", f"o=- 1 1 IN IP4 {host}", "s=-", f"c=IN IP4 {host}", "t=0 0"]
    return "\r\n".join([*head, *(lines or [audio_line(1), audio_line(2)]), ""])


def body_of(sdp, xml):
    """Its type, and its text."""
    parts = [p for p in (("application/sdp", sdp), ("application/rs-metadata+xml", xml)) if p[1]]
    if len(parts) < 2:
        return parts[0] if parts else (None, "")
    text = "".join(f"--x y\r\nContent-Type: {kind}\r\n\r\n{part}\r\n" for kind, part in parts)
    return 'multipart/mixed; boundary="x y"', f"{text}--x y--\r\n"


@dataclass
class Reply:
    text: str

    @property
    def status(self):
        return int(self.text.split()[1])

    @property
    def ports(self):
        return [int(port) for port in re.findall(r"^m=\w+ (\d+)", self.text, re.M)]

    def header(self, name):
        match = re.search(rf"^{name}: (.*)\r", self.text, re.M)
        return match and match[1]


class Trunk:
    """One socket, over which any number of recordings are signalled."""

    def __init__(self, port, transport="udp", tls=None, host="127.0.0.1"):
        kind = socket.SOCK_DGRAM if transport == "udp" else socket.SOCK_STREAM
        self.socket, self.transport, self._held = socket.socket(type=kind), transport, b""
        self.socket.settimeout(20)
        self.socket.bind((host, 0))
        self.socket.connect(("127.0.0.1", port))
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="127.0.0.1")
        self.address = "{}:{}".format(*self.socket.getsockname())

    def reply(self):
        while not (head := re.match(rb".*?Content-Length: (\d+)\r\n\r\n", self._held, re.S)) or (
            len(self._held) < head.end() + int(head[1])
        ):
            self._held += (data := self.socket.recv(65535))
            if not data:
                raise ConnectionResetError
        end = head.end() + int(head[1])
        text, self._held = self._held[:end], self._held[end:]
        return Reply(text.decode())


class Session:
    def __init__(self, trunk):
        self.trunk, self.id = trunk, f"call-{next(_numbers)}"
        self.number, self.to = 0, "<sip:srs@127.0.0.1>"

    def message(self, method, sdp=None, xml=None, headers=("Require: siprec",), via=None):
        self.number += method not in ("ACK", "CANCEL")
        kind, body = body_of(sdp, xml)
        via = via or f"SIP/2.0/{self.trunk.transport.upper()} {self.trunk.address}"
        lines = [
            f"{method} sip:srs@127.0.0.1 SIP/2.0",
            f"Via: {via};branch=z9hG4bK{self.id}-{self.number}{'a' * (method == 'ACK')}",
            *(f"From: <sip:sbc@127.0.0.1>;tag={self.id}", f"To: {self.to}", f"Call-ID: {self.id}"),
            *(f"CSeq: {self.number} {method}", *headers, *[f"Content-Type: {kind}"] * bool(kind)),
            f"Content-Length: {len(body.encode())}",
        ]
        return "\r\n".join([*lines, "", body]).encode()

    def send(self, *arguments, **options):
        self.trunk.socket.sendall(self.message(*arguments, **options))

    def ask(self, method, *arguments, **options):
        """Its reply, which is acknowledged if it is to an INVITE."""
        self.send(method, *arguments, **options)
        wanted = self.id, f"{self.number} {method}"
        while ((reply := self.trunk.reply()).header("Call-ID"), reply.header("CSeq")) != wanted:
            pass
        if method == "INVITE" and reply.status == 200:
            self.to = reply.header("To")
            self.send("ACK")
        return reply

    def invite(self, sdp=None, xml=None, **options):
        return self.ask("INVITE", sdp or offer(), xml or metadata(self.id), **options)
