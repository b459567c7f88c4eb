"""Decrypt SRTP whose key came in SDP (SDES, RFC 4568). No I/O."""

import base64
import binascii
import re
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field

from pylibsrtp import Error, Policy, Session

# The library's profile, the bytes of a key with its salt, and those of a packet after its key id.
SUITES = {
    "AES_CM_128_HMAC_SHA1_80": (Policy.SRTP_PROFILE_AES128_CM_SHA1_80, 30, 10),
    "AES_CM_128_HMAC_SHA1_32": (Policy.SRTP_PROFILE_AES128_CM_SHA1_32, 30, 4),
    "AEAD_AES_128_GCM": (Policy.SRTP_PROFILE_AEAD_AES_128_GCM, 28, 0),
    "AEAD_AES_256_GCM": (Policy.SRTP_PROFILE_AEAD_AES_256_GCM, 44, 0),
}
WINDOW_PACKETS = 1024
# Its tag, suite and key; a lifetime; and the size of a key id. Other options change the cipher.
_CRYPTO = re.compile(
    r"crypto:(\d{1,9}) +(\w+) +inline:([\w+/=]+)(?:\|[\d^]+)?(?:\|\d+:(\d{1,3}))?"
    r"(?: +(?:WSH=\d+|FEC_ORDER=FEC_SRTP|UNENCRYPTED_SRTCP))*",
    re.ASCII,
)


@dataclass(frozen=True)
class Key:
    tag: str = field(compare=False)
    suite: str
    secret: bytes = field(repr=False)
    n_id_bytes: int
    has_plain_rtcp: bool  # the answer must agree to that


def choose_key(attributes: Iterable[str]) -> Key | None:
    """The first of an offer's that can be used."""
    for match in filter(None, map(_CRYPTO.fullmatch, attributes)):
        try:
            secret = base64.b64decode(match[3] + "==")
        except binascii.Error:
            continue
        if match[2] in SUITES and len(secret) == SUITES[match[2]][1]:
            return Key(match[1], match[2], secret, int(match[4] or 0), "_SRTCP" in match[0])
    return None


class Decrypter:
    """It lasts as long as its key, because it counts how often the sequence has wrapped."""

    def __init__(self, key: Key) -> None:
        self.key = key
        profile, n_key_bytes, self._n_tag_bytes = SUITES[key.suite]
        policy = Policy(key.secret, Policy.SSRC_ANY_INBOUND, srtp_profile=profile)
        policy.window_size = WINDOW_PACKETS
        self._session = Session(policy)
        # An answer must have a key of its own, though nothing is ever sent with it.
        self._own = base64.b64encode(secrets.token_bytes(n_key_bytes)).decode()

    def attribute(self) -> str:
        option = " UNENCRYPTED_SRTCP" * self.key.has_plain_rtcp
        return f"crypto:{self.key.tag} {self.key.suite} inline:{self._own}{option}"

    def __call__(self, packet: bytes) -> bytes | None:
        """None for one that is forged, damaged or repeated, or has another key."""
        if n_id_bytes := self.key.n_id_bytes:  # the library takes none, and there is only one key
            tag_at = len(packet) - self._n_tag_bytes
            packet = packet[: tag_at - n_id_bytes] + packet[tag_at:]
        try:
            return self._session.unprotect(packet)
        except Error, ValueError:
            return None
