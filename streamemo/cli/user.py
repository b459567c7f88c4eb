"""The `user` command."""

import sys
from enum import StrEnum, auto
from typing import Annotated

import typer

from streamemo.cli.console_options import DEFAULT_STORE, Store
from streamemo.errors import StreamemoError
from streamemo.tags import TagFilter
from streamemo.text import printable


class Change(StrEnum):
    ADD = auto()
    REMOVE = auto()
    LIST = auto()


def user(
    change: Annotated[Change, typer.Argument(metavar="add|remove|list", case_sensitive=False)],
    name: Annotated[str, typer.Argument(metavar="NAME", show_default=False)] = "",
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE", help="They see only calls with this tag. It can be repeated."
        ),
    ] = None,
    admin: Annotated[
        bool, typer.Option("--admin", help="They see who did what, and can undo it.")
    ] = False,
    store: Store = DEFAULT_STORE,
) -> None:
    """Manage who can sign in to the console. `add` asks for a password, or reads it from a pipe.

    Example: streamemo user add north-lead --only team=north
    """
    from streamemo.console.store import database, users

    name, limits = users.user_name(name), TagFilter.parse(only or (), "--only")
    if change is not Change.LIST and not name:
        raise StreamemoError(f"say whom to {change}: streamemo user {change} NAME")
    if change is not Change.ADD and (only or admin):
        raise StreamemoError("--only and --admin go with `user add`")
    database.prepare(store, create=change is Change.ADD)
    with database.connect(store) as db:
        if change is Change.ADD:
            users.check_new_name(db, name)
            users.add_user(db, name, _read_password(), only or [], admin)
            print(printable(f"Added to {store}: {_describe(name, limits, admin)}"))
        elif change is Change.REMOVE:
            users.remove_user(db, name)
            print(printable(f"Removed {name}, who is now signed out. Their verdicts are kept."))
        else:
            lines = [_describe(u.name, u.only, u.is_admin) for u in users.all_users(db)]
            print(*map(printable, lines or [f"There are no users in {store}."]), sep="\n")


def _describe(name: str, only: TagFilter, is_admin: bool) -> str:
    calls = f"only calls with {only}" if only else "all calls"
    return f"{name} ({'administrator; ' * is_admin}{calls})"


def _read_password() -> str:
    if sys.stdin and sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().rstrip("\r\n") if sys.stdin else ""
