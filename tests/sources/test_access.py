import base64

import pytest

from streamemo.errors import SourceError
from streamemo.sources.access import Access, parse_networks

TOKEN = Access(token="s3cret")
TWILIO = Access(twilio_token="12345", public_url="wss://example.com")
DIALLED = {"origin": "ws://monitor.example:9000", "host": "monitor.example:9000"}
BROWSER = {"user-agent": "Mozilla/5.0 (X11; Linux x86_64)"}
SIGNED = {"x-twilio-signature": "h1GDe9X4/sxGZmaZfzZVvygMML0="}


@pytest.mark.parametrize(
    ("access", "path", "headers", "cause"),
    [
        (Access(), "/", {}, None),
        (Access(), "/", {"x-forwarded-for": "192.0.2.1"}, "proxy"),
        (Access(), "/", {"origin": "http://127.0.0.1:9000"}, None),
        (Access(), "/", {"origin": "http://127.0.0.1:3000"}, "origin"),
        (Access(), "/", {"origin": "null"}, "origin"),
        (Access(), "/", DIALLED, None),
        (Access(), "/", DIALLED | {"origin": "http://monitor.example"}, None),
        (Access(), "/", DIALLED | {"origin": "monitor.example", "host": "monitor.example"}, None),
        (Access(), "/", DIALLED | {"origin": "http://other.example:9000"}, "origin"),
        (Access(), "/", DIALLED | BROWSER, "origin"),
        (Access(), "/", DIALLED | {"accept-language": "en"}, "origin"),
        (Access(), "/", BROWSER | {"origin": "http://127.0.0.1"}, "origin"),
        (TOKEN, "/", {}, "token"),
        (TOKEN, "/?token=wröng", {"authorization": "Bearer s3"}, "token"),
        (TOKEN, "/?token=s3cret", {"x-forwarded-for": "192.0.2.1"}, None),
        (TOKEN, "/?token=s3cret", {"origin": "https://example.com"}, "origin"),
        (TOKEN, "/", {"authorization": "Bearer s3cret"}, None),
        (TOKEN, "/", {"authorization": "Basic " + base64.b64encode(b"any:s3cret").decode()}, None),
        (TWILIO, "/audiostream", SIGNED, None),
        (TWILIO, "/other", SIGNED, "signature"),
        (TWILIO, "/?token=", {}, "token"),
    ],
)
def test_who_gets_in(access, path, headers, cause):
    reason = access.refuses_request(path, {"host": "127.0.0.1:9000"} | headers)
    assert reason is None if cause is None else cause in reason


def test_beyond_loopback_a_server_needs_a_guard():
    Access().require_guard("::1", takes_secret=False)
    TOKEN.require_guard("192.0.2.1", takes_secret=True)
    for access, takes_secret in ((Access(), True), (TOKEN, False)):
        with pytest.raises(SourceError, match="--allow"):
            access.require_guard("192.0.2.1", takes_secret=takes_secret)


def test_allow_takes_lists_and_mapped_addresses():
    access = Access(parse_networks(["192.0.2.7/24, 2001:db8::/32"]))
    hosts = ["192.0.2.9", "::ffff:192.0.2.9", "2001:db8::1", "127.0.0.1"]
    assert [access.refuses_peer(host) is None for host in hosts] == [True, True, True, False]
