"""One request: who made it, what they may see, and how it is answered."""

import hmac
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from urllib.parse import parse_qsl, urlencode

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from streamemo.console.rendering import templates
from streamemo.console.state import Console
from streamemo.console.store import database, users
from streamemo.console.store.cases import Cases, Scope
from streamemo.console.store.users import User
from streamemo.tags import TagFilter

CHOICES = ("team", "queue")  # by which a user can narrow every page


@dataclass
class Visit:
    console: Console
    request: Request
    db: database.Database
    form: Mapping[str, str]

    @property
    def cookie_name(self) -> str:
        """Browsers send a host's cookies to all its ports."""
        return f"streamemo-{self.console.settings.port}"

    @property
    def session(self) -> str:
        return self.request.cookies.get(self.cookie_name, "")

    @cached_property
    def signed_in(self) -> User | None:
        user = users.user_of_session(self.db, self.session)
        return None if user is users.OPERATOR and not self.console.settings.is_local else user

    @property
    def user(self) -> User:
        if self.signed_in is None:
            raise HTTPException(401, "You are not signed in.")
        return self.signed_in

    @property
    def form_token(self) -> str:
        """Only a page of this session can know it."""
        return hmac.digest(self.session.encode(), b"form", "sha256").hex()

    @cached_property
    def chosen(self) -> dict[str, str]:
        query = self.request.query_params
        return {key: query[key] for key in CHOICES if query.get(key)}

    @property
    def scope(self) -> Scope:
        """What the user may see, and has chosen to."""
        return [self.user.only, TagFilter({k: {v.casefold()} for k, v in self.chosen.items()})]

    @property
    def cases(self) -> Cases:
        return Cases(self.db, self.scope)

    @property
    def allowed_cases(self) -> Cases:
        return Cases(self.db, [self.user.only])

    def link(self, path: str, **query: object) -> str:
        """It keeps the user's choice of team and queue."""
        pairs = {key: value for key, value in (self.chosen | query).items() if value}
        return f"{path}?{urlencode(pairs)}" if pairs else path

    def render(self, template: str, **values: object) -> str:
        return templates.get_template(template).render(visit=self, now=time.time(), **values)

    def html(self, template: str, status: int = 200, **values: object) -> HTMLResponse:
        return HTMLResponse(self.render(template, **values), status)

    def go_on(self) -> RedirectResponse:
        """To the page that the form names, which must be one of the console's."""
        path = self.form.get("next", "")
        is_own = path.startswith("/") and path[1:2] not in ("/", "\\") and path.isprintable()
        return RedirectResponse(path if is_own else "/", 303)


def endpoint(
    handle: Callable[[Visit], Response], *, is_public: bool = False
) -> Callable[[Request], Awaitable[Response]]:
    """`handle` runs in a thread, with a connection to the database."""

    def answer(request: Request, form: Mapping[str, str]) -> Response:
        console: Console = request.app.state.console
        with database.connect(console.settings.store) as db:
            visit = Visit(console, request, db, form)
            if not is_public and visit.user and request.method == "POST":
                offered = form.get("form_token", "").encode()
                if not hmac.compare_digest(offered, visit.form_token.encode()):
                    raise HTTPException(403, "That page is from an earlier sign-in. Reload it.")
            return handle(visit)

    async def read_and_answer(request: Request) -> Response:
        form = dict(parse_qsl((await request.body()).decode(errors="replace")))
        return await run_in_threadpool(answer, request, form)

    return read_and_answer


def found[T](thing: T | None) -> T:
    """What a user may not see is answered as what does not exist."""
    if thing is None:
        raise HTTPException(404, "It may have been erased, or be outside the calls that you see.")
    return thing
