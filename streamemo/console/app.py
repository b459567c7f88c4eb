"""The console's addresses, and its answers to errors."""

import time
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from streamemo.console import live
from streamemo.console.guard import Guard
from streamemo.console.pages import alerts, calls, history, sign_in
from streamemo.console.rendering import STATIC, templates
from streamemo.console.state import Console
from streamemo.console.store.cases import Conflict
from streamemo.console.visit import Visit, endpoint, found
from streamemo.errors import StreamemoError
from streamemo.status import LOST_AFTER_S

LARGEST_FORM_BYTES = 65_536


def _send_static(visit: Visit) -> Response:
    name = visit.request.path_params["name"]
    media_type = "text/css" if name.endswith(".css") else "text/javascript"
    headers = {"Cache-Control": "private, max-age=31536000, immutable"}
    return Response(found(STATIC.get(name)), media_type=media_type, headers=headers)


# Each of these needs a user, and each POST needs that user's form token.
ROUTES = {
    "GET /": alerts.show_floor,
    "GET /live": live.stream,
    "GET /alerts": alerts.show_inbox,
    "GET /alerts/{alert}": alerts.go_to_alert,
    "GET /review": alerts.show_review,
    "POST /cases/{case}": alerts.act,
    "POST /cases/{case}/undo": alerts.undo,
    "GET /cases/{case}/clip": calls.send_clip,
    "GET /calls/{stream}": calls.show_call,
    "GET /calls/{stream}/recording": calls.send_recording,
    "POST /calls/{stream}/missed": alerts.mark_missed,
    "GET /history": history.show_history,
    "GET /history.csv": history.send_csv,
    "GET /activity": history.show_activity,
    "GET /account": sign_in.show_account,
    "POST /account": sign_in.change_password,
    "POST /logout": sign_in.sign_out,
    "GET /session": lambda _: Response(status_code=204),
    "GET /static/{version}/{name}": _send_static,
}


def make_app(console: Console) -> ASGIApp:
    routes = [
        Route("/health", _health),
        Route("/login", endpoint(sign_in.show_sign_in, is_public=True)),
        Route("/login", endpoint(sign_in.sign_in, is_public=True), methods=["POST"]),
    ]
    for address, handle in ROUTES.items():
        method, path = address.split()
        routes.append(Route(path, endpoint(handle), methods=[method]))
    errors = dict.fromkeys([HTTPException, StreamemoError, ClientDisconnect], _explain)
    app = Starlette(routes=routes, exception_handlers=errors, max_body_size=LARGEST_FORM_BYTES)
    app.router.redirect_slashes = False  # behind a proxy, it would name the wrong scheme
    app.state.console = console
    return Guard(app, console.settings)


async def _health(request: Request) -> Response:
    """Of the console itself. It is well even if no monitor is running, and its pages say so."""
    picture = request.app.state.console.picture
    is_well = picture.can_store and time.monotonic() - picture.time_s < LOST_AFTER_S
    return PlainTextResponse("ok\n") if is_well else PlainTextResponse("stalled\n", 503)


async def _explain(request: Request, error: Exception) -> Response:
    """A page for a person, and plain text for the console's scripts."""
    status, message = 409 if isinstance(error, Conflict) else 503, str(error)
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    if "text/html" not in request.headers.get("accept", ""):
        return PlainTextResponse(message, status)
    if status == 401:
        wanted = f"{request.url.path}?{request.url.query}".rstrip("?")
        query = urlencode({"next": wanted if request.method == "GET" else "/"})
        return RedirectResponse(f"/login?{query}", 303)
    page = templates.get_template("error.html").render(status=status, message=message)
    return HTMLResponse(page, status)
