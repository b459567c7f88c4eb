"""The `serve` command."""

import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

from streamemo.cli import use_one_thread
from streamemo.cli.console_options import (
    CONSOLE,
    DEFAULT_STORE,
    Store,
    WebProxy,
    WebUrl,
    console_settings,
)
from streamemo.cli.options import option, print_message
from streamemo.text import is_url


def serve(
    logs: Annotated[
        list[str],
        typer.Argument(
            metavar="LOG...",
            help="Event logs in any order, gzipped or not; - for standard input; or a NATS URL.",
        ),
    ],
    web: Annotated[
        str, option(CONSOLE, metavar="HOST:PORT", help="With no host, only this machine gets in.")
    ] = ":8080",
    clips: Annotated[
        Path | None, option(CONSOLE, metavar="DIR", help="Where the monitor keeps its clips.")
    ] = None,
    store: Store = DEFAULT_STORE,
    web_url: WebUrl = None,
    web_proxy: WebProxy = None,
    tls_cert: Annotated[
        Path | None, option(CONSOLE, metavar="FILE", help="Serve over TLS with this certificate.")
    ] = None,
    tls_key: Annotated[Path | None, option(CONSOLE, metavar="FILE", help="Its key.")] = None,
    rebuild: Annotated[
        bool,
        option(CONSOLE, "--rebuild", help="Index the logs afresh. Users and verdicts are kept."),
    ] = False,
) -> None:
    """Serve the supervisor's console from logs or from NATS, and follow them.

    Example: streamemo serve calls.jsonl* --clips clips --web :8080
    """
    use_one_thread()
    from streamemo.clips.folder import ClipFolder
    from streamemo.console import server
    from streamemo.console.inputs import named_inputs
    from streamemo.console.settings import claimed
    from streamemo.console.store import database, index

    inputs, bucket = named_inputs(logs), None
    if clips:
        ClipFolder(clips).check()
    if urls := next(filter(is_url, logs), None):
        from streamemo.clips.bucket import ClipBucket

        bucket = ClipBucket(urls)
    wanted = console_settings(store, web_url, web_proxy, tls_cert, tls_key, clips)
    with claimed(web, wanted) as (settings, listener):
        if rebuild:
            with database.connect(store) as db:
                index.clear_index(db)
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
        server.serve(settings, listener, inputs, stop, print_message, bucket=bucket)
