"""The options of the console and its clips, which several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from streamemo.cli.options import option

if TYPE_CHECKING:
    from streamemo.console.settings import Settings

CONSOLE = "The console"
DEFAULT_STORE, STORE_VARIABLE = Path("streamemo-console.db"), "STREAMEMO_STORE"

Store = Annotated[
    Path,
    option(
        CONSOLE,
        "--store",
        metavar="FILE",
        envvar=STORE_VARIABLE,
        help="The console's database of users, verdicts and calls.",
    ),
]
WebUrl = Annotated[
    str | None,
    option(
        CONSOLE,
        "--web-url",
        metavar="URL",
        help="The address at which supervisors reach the console. Webhook messages link to it.",
    ),
]
WebProxy = Annotated[
    list[str] | None,
    option(
        CONSOLE,
        "--web-proxy",
        metavar="CIDR",
        help="The address of a proxy that does TLS for the console. It needs --web-url.",
    ),
]


def console_settings(
    store: Path,
    web_url: str | None,
    web_proxy: list[str] | None,
    tls_cert: Path | None,
    tls_key: Path | None,
    clips: Path | None,
) -> Settings:
    from streamemo.console.settings import Settings, parse_public_url
    from streamemo.sources.access import parse_networks

    proxies = parse_networks(web_proxy or [], "--web-proxy")
    return Settings(store, web_url and parse_public_url(web_url), proxies, tls_cert, tls_key, clips)
