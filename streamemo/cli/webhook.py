from datetime import UTC, datetime
from typing import Annotated

import typer

from streamemo.cli.options import WEBHOOK_VARIABLE
from streamemo.events import Alert


def test_alert(
    webhook: Annotated[
        str, typer.Option(metavar="URL", envvar=WEBHOOK_VARIABLE, help="Where to post it.")
    ],
) -> None:
    """Post a test alert, to check a webhook.

    Example: streamemo test-alert --webhook https://example.com/hook
    """
    from streamemo.sinks.webhook import check_url, post_alert

    check_url(webhook)
    text = "this is a test alert from streamemo; nobody is angry"
    now = datetime.now(UTC)
    post_alert(
        webhook, Alert(time=now, stream="test", rule="test", emotion="anger", at=0, text=text)
    )
    print("The webhook accepted the test alert.")
