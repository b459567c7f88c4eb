"""What is posted for an alert, in Slack's format or Teams', and its signature. No I/O."""

import base64
import hmac
import html
from dataclasses import dataclass, field
from enum import StrEnum, auto
from urllib.parse import urlsplit

import msgspec

from streamemo.errors import SinkError
from streamemo.events import Alert
from streamemo.tags import describe_tags
from streamemo.text import printable

MOST_TAGS_SHOWN = 8
_BASE64_SECRET = "whsec_"


class WebhookFormat(StrEnum):
    SLACK = auto()  # the event itself, which has a `text`
    TEAMS = auto()


@dataclass(frozen=True)
class Webhook:
    """Its address is a secret too, and no error quotes it."""

    url: str = field(repr=False)
    format: WebhookFormat = WebhookFormat.SLACK
    secret: str | None = field(default=None, repr=False)
    rule_name: str | None = None  # so that notices can say which it is

    def __post_init__(self) -> None:
        url = self.url
        try:
            parts = urlsplit(url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            valid = False
        if not valid or not url.isascii() or not url.isprintable() or " " in url or parts.username:
            raise SinkError(
                "a webhook takes an http:// or https:// URL with no spaces and no user name"
            )
        if self.secret:
            signing_key(self.secret)

    def request(
        self, alert: Alert, console_url: str | None, now_s: float
    ) -> tuple[bytes, dict[str, str]]:
        """The body and the headers. It is signed as the Standard Webhooks specification says."""
        link = console_url and f"{console_url}/alerts/{alert.id}"
        make = _teams_card if self.format is WebhookFormat.TEAMS else _event_with_text
        body = msgspec.json.encode(make(alert, link))
        headers = {"Content-Type": "application/json", "User-Agent": "streamemo"}
        headers["Idempotency-Key"] = str(alert.id)
        if self.secret:
            signed = f"{alert.id}.{int(now_s)}.".encode() + body
            signature = base64.b64encode(hmac.digest(signing_key(self.secret), signed, "sha256"))
            headers |= {"webhook-id": str(alert.id), "webhook-timestamp": str(int(now_s))}
            headers["webhook-signature"] = f"v1,{signature.decode()}"
        return body, headers


def signing_key(secret: str) -> bytes:
    if not secret.startswith(_BASE64_SECRET):
        return secret.encode(errors="surrogateescape")
    try:
        key = base64.b64decode(secret.removeprefix(_BASE64_SECRET), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise SinkError(f"a secret that begins {_BASE64_SECRET} must go on with a key in base64")
    return key


def _lines(alert: Alert) -> list[str]:
    """Which call it is and what was heard, and then its tags."""
    who = f"Call {alert.call} ({alert.role or alert.stream})" if alert.call else alert.stream
    where = " on ".join(filter(None, (who, alert.node)))
    lines = f"{where}: {alert.text_with_rule}", describe_tags(alert.tags, MOST_TAGS_SHOWN)
    return [printable(line) for line in lines if line]


def _event_with_text(alert: Alert, link: str | None) -> dict[str, object]:
    text = printable(" · ".join(filter(None, (*_lines(alert), alert.recording_url, link))))
    # Slack obeys <...>, so a call id could otherwise ping a whole channel.
    own = {"text": html.escape(text, quote=False), "mrkdwn": False}
    return {**msgspec.to_builtins(alert), **own, **({"console_url": link} if link else {})}


def _teams_card(alert: Alert, link: str | None) -> dict[str, object]:
    """An Adaptive Card. Teams reads Markdown in a TextBlock, but not in a TextRun."""
    runs = [{"type": "TextRun", "text": line} for line in _lines(alert)]
    runs[0]["weight"] = "Bolder"
    links = {"Open the alert": link, "Open the recording": alert.recording_url}
    card = {
        "type": "AdaptiveCard",
        "version": "1.2",
        "body": [{"type": "RichTextBlock", "inlines": [run]} for run in runs],
        "actions": [
            {"type": "Action.OpenUrl", "title": t, "url": u} for t, u in links.items() if u
        ],
    }
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}
