"""Run the web server and the feed until they are stopped."""

import asyncio
import os
import socket
import sys
import threading
from collections.abc import Callable, Sequence
from datetime import datetime

import uvicorn

from streamemo.clips.folder import ClipFolder
from streamemo.console.app import make_app
from streamemo.console.feed import Feed
from streamemo.console.inputs import Input
from streamemo.console.settings import Settings
from streamemo.console.state import ClipPlace, Console
from streamemo.console.store import database, users, verdicts

MOST_CONNECTIONS = 1000
# SQLite lets go of the interpreter's lock for each row, and must wait this long to get it back.
SWITCH_S = 0.0005


def serve(
    settings: Settings,
    listener: socket.socket,
    inputs: Sequence[Input],
    stop: threading.Event,
    tell: Callable[[str], None],
    *,
    bucket: ClipPlace | None = None,
    monitor_started: datetime | None = None,
) -> None:
    """`listener` is from `settings.claimed`. It handles no signal itself."""
    sys.setswitchinterval(SWITCH_S)
    folder = ClipFolder(settings.clips) if settings.clips else None
    loop = asyncio.new_event_loop()
    console = Console(settings, [place for place in (folder, bucket) if place], tell, loop)
    config = uvicorn.Config(
        make_app(console),
        ws="none",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MOST_CONNECTIONS,
        timeout_graceful_shutdown=1,
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
    )
    server = uvicorn.Server(config)

    def run_server() -> None:
        try:
            loop.run_until_complete(server.serve([listener]))
        finally:
            stop.set()

    web = threading.Thread(target=run_server, daemon=True)
    with database.connect(settings.store) as db:
        verdicts.remember_clip_places(db, [os.path.abspath(folder.path)] if folder else [])
        feed = Feed(db, inputs, console.publish, tell, folder, monitor_started)
        if settings.is_local and not users.has_users(db):
            tell(f"console at {console.new_link()} (this link signs in one browser)")
        else:
            tell(f"console at {settings.url}")
        web.start()
        try:
            feed.run(stop)
        finally:
            server.should_exit = console.is_closing = True
            console.wake_browsers()
            web.join()
