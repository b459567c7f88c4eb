"""Signing in and out, and changing one's password."""

import hmac
import math
import time
from dataclasses import replace

from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from streamemo.console.guard import client_of
from streamemo.console.live import page
from streamemo.console.store import users
from streamemo.console.visit import Visit
from streamemo.errors import StreamemoError
from streamemo.text import count


def show_sign_in(visit: Visit) -> Response:
    query, console = visit.request.query_params, visit.console
    visit = replace(visit, form={"next": query.get("next", "/")})
    if visit.signed_in:
        return visit.go_on()
    if "token" not in query or visit.request.method != "GET":
        return _form(visit)
    expected = console.link_token
    is_valid = expected and hmac.compare_digest(query["token"].encode(), expected.encode())
    if not is_valid or users.has_users(visit.db):
        return _form(visit, 401, "That link has been used, or is out of date.")
    console.tell(f"that link has been used; for another browser: {console.new_link()}")
    return _with_session(visit, users.OPERATOR.name, visit.go_on())


def sign_in(visit: Visit) -> Response:
    name = users.user_name(visit.form.get("name", ""))
    try:
        _check_password(visit, name, "The name or the password is wrong.")
    except HTTPException as refusal:
        return _form(visit, refusal.status_code, refusal.detail)
    return _with_session(visit, name, visit.go_on())


def sign_out(visit: Visit) -> Response:
    users.end_session(visit.db, visit.session)
    response = RedirectResponse("/login", 303)
    response.delete_cookie(visit.cookie_name)
    return response


def show_account(visit: Visit, status: int = 200, problem: str = "") -> Response:
    is_operator, is_changed = visit.user is users.OPERATOR, "changed" in visit.request.query_params
    return page(
        visit, "account.html", status, problem=problem, operator=is_operator, changed=is_changed
    )


def change_password(visit: Visit) -> Response:
    name, new = visit.user.name, visit.form.get("new", "")
    try:
        if new != visit.form.get("again"):
            raise StreamemoError("the two new passwords differ")
        _check_password(visit, name, "Your current password is wrong.")
        with visit.console.hashing:
            users.change_password(visit.db, name, new)
    except HTTPException as refusal:
        return show_account(visit, refusal.status_code, refusal.detail)
    except StreamemoError as error:
        return show_account(visit, 400, f"It was not changed: {error}.")
    return _with_session(visit, name, RedirectResponse("/account?changed", 303))


def _check_password(visit: Visit, name: str, complaint: str) -> None:
    console = visit.console
    attempt = name[: users.LONGEST_NAME], client_of(visit.request, console.settings)
    if wait_s := console.throttle.wait_s(*attempt, time.monotonic()):
        wait = count(math.ceil(wait_s / 60), "minute")
        raise HTTPException(429, f"There have been too many wrong passwords. Try again in {wait}.")
    with console.hashing:
        if not users.is_password(visit.db, name, visit.form.get("password", "")):
            raise HTTPException(401, complaint)
    console.throttle.forgive(*attempt)


def _form(visit: Visit, status: int = 200, problem: str = "") -> Response:
    return visit.html("sign_in.html", status, problem=problem, has_users=users.has_users(visit.db))


def _with_session(visit: Visit, name: str, response: Response) -> Response:
    response.set_cookie(
        visit.cookie_name,
        users.start_session(visit.db, name),
        max_age=users.SESSION_S,
        secure=visit.console.settings.is_encrypted,
        httponly=True,
        samesite="lax",  # so that a webhook's link finds the user signed in
    )
    return response
