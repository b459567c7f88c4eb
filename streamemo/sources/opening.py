"""From a SOURCE on the command line to a `Source`. Each kind is imported only when it is used."""

import contextlib
import difflib
from pathlib import Path
from urllib.parse import parse_qsl

from streamemo.errors import SourceError
from streamemo.sources.access import TOKEN_VARIABLE
from streamemo.sources.capture.pcap import CAPTURE_MAGIC
from streamemo.sources.endpoint import Endpoint, allow_many_sockets
from streamemo.sources.options import ROLES, SETTINGS, FeedOptions, without_settings
from streamemo.sources.pipe import PipeSource
from streamemo.sources.recordings.bytestream import open_bytes
from streamemo.sources.recordings.source import RecordingSource
from streamemo.sources.source import Source
from streamemo.text import is_url

SCHEMES = ("rtp", "siprec", "siprecs", "audiosocket", "ws", "wss")


def is_path(text: str) -> bool:
    return not (text in ("-", "mic") or text.startswith("mic:") or is_url(text))


def open_source(text: str, options: FeedOptions) -> Source:
    """Any but a path."""
    if text == "-":
        return PipeSource(None, options, "stdin")
    if is_url(text):
        return _open_server(text, options)
    from streamemo.sources.microphone import MicrophoneSource

    return MicrophoneSource(text[4:], options.roles)


def open_path(path: Path, options: FeedOptions) -> Source:
    """A path that cannot be read fails when it runs, so that the other sources go on."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with open_bytes(path) as stream:
                magic = stream.peek(4)
            if magic in CAPTURE_MAGIC:
                from streamemo.sources.capture.reader import CaptureSource

                return CaptureSource(path, options, str(path))
        elif path.exists() and not path.is_dir():
            return PipeSource(path, options, str(path))
    return RecordingSource(path, options, str(path))


def _open_server(url: str, options: FeedOptions) -> Source:
    scheme, _, rest = url.partition("://")
    scheme = scheme.lower()
    if scheme not in SCHEMES:
        raise SourceError(f"cannot listen to {scheme}://: use one of {', '.join(SCHEMES)}")
    if "@" in rest.partition("?")[0]:
        raise SourceError(f"a {scheme}:// source takes no user or password: set {TOKEN_VARIABLE}")
    address, _, query = rest.partition("?")
    parameters = dict(parse_qsl(query, keep_blank_values=True))
    for name, value in without_settings(parameters).items():
        _check_tag(f"{scheme}://{address}", name, value)
    endpoint = Endpoint.parse(address.partition("/")[0])
    options = options.with_parameters(parameters)
    allow_many_sockets()
    if scheme == "rtp":
        from streamemo.sources.rtp.server import RtpSource

        return RtpSource(endpoint, options)
    if scheme.startswith("siprec"):
        from streamemo.sources.siprec.server import SiprecSource

        return SiprecSource(scheme, endpoint, options)
    from streamemo.sources.tcp.server import TcpSource

    if scheme == "audiosocket":
        from streamemo.sources.tcp.audiosocket import AudioSocketSession

        return TcpSource(scheme, endpoint, options, AudioSocketSession)
    from streamemo.sources.tcp.websocket import WebSocketSession

    return TcpSource(
        "wss" if options.access.tls_cert else scheme, endpoint, options, WebSocketSession
    )


def _check_tag(address: str, name: str, value: str) -> None:
    """If a misspelt `role` passed for a tag, an agent's voice could be analysed."""
    if name.lower() == "token":
        raise SourceError(f"{address} has {name!r}: set {TOKEN_VARIABLE} instead")
    alike = difflib.get_close_matches(name.lower(), SETTINGS, 1, cutoff=0.81)
    if value.lower() in ROLES:
        alike = ["role"]
    elif name.lower() in ("codec", "samplerate", "sample_rate"):
        alike = ["format" if name.lower() == "codec" else "rate"]
    if alike:
        raise SourceError(f"{address} has {name!r}: use {alike[0]!r} or, for a tag, --tag")
