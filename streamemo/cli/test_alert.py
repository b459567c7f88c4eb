"""The `test-alert` command."""

import os
from datetime import UTC, datetime
from typing import Annotated

import typer

from streamemo.cli.options import (
    SECRET_VARIABLE,
    WEBHOOK_VARIABLE,
    ModelName,
    RulesPath,
    WebhookKind,
    print_message,
)
from streamemo.errors import SinkError, StreamemoError
from streamemo.events import Alert
from streamemo.sinks.webhook_messages import Webhook, WebhookFormat
from streamemo.text import printable


def post_test_alert(
    webhook: Annotated[
        str | None, typer.Option(metavar="URL", envvar=WEBHOOK_VARIABLE, help="Where to post it.")
    ] = None,
    webhook_format: WebhookKind = WebhookFormat.SLACK,
    rules: RulesPath = None,
    model: ModelName = "default",
) -> None:
    """Post a test alert, to check a webhook, or a rules file and each of its webhooks.

    Example: streamemo test-alert --webhook https://example.com/hook
    """
    if not (webhook or rules):
        raise StreamemoError("name a --webhook, or --rules that have some")
    has_failed = False
    if rules:
        from streamemo.model.loading import load_model
        from streamemo.rules.rules_file import RulesFile

        book = RulesFile(rules, load_model(model).emotions).book
        print(printable(f"{rules} has no mistake."))
        for rule in book.rules:
            try:
                if rule.webhook:
                    _post(rule.webhook, rule.alert.name, rule.alert.severity)
            except SinkError as error:
                print_message(f"rule {rule.alert.name}: {error}")
                has_failed = True
    if webhook:
        _post(Webhook(webhook, webhook_format, os.environ.get(SECRET_VARIABLE)))
    if has_failed:
        raise typer.Exit(1)


def _post(webhook: Webhook, rule_name: str | None = None, severity: str | None = None) -> None:
    import asyncio
    import uuid

    from streamemo.sinks.webhook import post_alert

    alert = Alert(
        time=datetime.now(UTC),
        id=f"test-{uuid.uuid4().hex[:12]}",
        stream="test",
        rule="test",
        rule_name=rule_name,
        severity=severity,
        emotion="anger",
        at=0,
        text="this is a test alert from streamemo; nobody is angry",
    )
    asyncio.run(post_alert(webhook, alert))
    whose = f" of rule {rule_name}" * bool(rule_name)
    print(printable(f"The webhook{whose} accepted the test alert."))
