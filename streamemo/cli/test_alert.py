"""The `test-alert` command."""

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
    import asyncio
    import uuid

    from streamemo.sinks.webhook import check_url, post_alert

    check_url(webhook)
    alert = Alert(
        time=datetime.now(UTC),
        id=f"test-{uuid.uuid4().hex[:12]}",
        stream="test",
        rule="test",
        emotion="anger",
        at=0,
        text="this is a test alert from streamemo; nobody is angry",
    )
    asyncio.run(post_alert(webhook, alert))
    print("The webhook accepted the test alert.")
