"""Users and their sessions. Neither a password nor a session's token is stored as it is."""

import contextlib
import hashlib
import json
import secrets
import sqlite3
import time
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import argon2

from streamemo.console.store.database import Database, to_json, transaction
from streamemo.errors import StreamemoError
from streamemo.tags import TagFilter

LONGEST_NAME = 64
SHORTEST_PASSWORD, LONGEST_PASSWORD = 8, 1024
SESSION_S = 30 * 86_400

_hasher = argon2.PasswordHasher()


@dataclass(frozen=True)
class User:
    name: str
    only: TagFilter = field(default_factory=lambda: TagFilter({}))
    is_admin: bool = False


# Whoever follows the link that the console prints, for as long as it has no users.
OPERATOR = User("operator", is_admin=True)


def user_name(typed: str) -> str:
    return unicodedata.normalize("NFKC", typed).strip().casefold()


def check_new_name(db: Database, name: str) -> None:
    if not (0 < len(name) <= LONGEST_NAME and name.isprintable()):
        raise StreamemoError(f"a user's name is 1 to {LONGEST_NAME} printable characters")
    if name == OPERATOR.name:
        raise StreamemoError(f"the name {name} is taken by whoever signs in with the printed link")
    if _row(db, name):
        raise StreamemoError(f"there is already a user {name}; to change one, remove it first")


def add_user(db: Database, name: str, password: str, only: Sequence[str], is_admin: bool) -> None:
    hashed = _hash(password)
    with transaction(db):
        check_new_name(db, name)
        db.execute("INSERT INTO users VALUES (?, ?, ?, ?)", [name, hashed, to_json(only), is_admin])
        db.execute("DELETE FROM sessions WHERE user = ?", [OPERATOR.name])


def remove_user(db: Database, name: str) -> None:
    """What they did keeps their name."""
    with transaction(db):
        if not db.execute("DELETE FROM users WHERE name = ?", [name]).rowcount:
            raise StreamemoError(f"there is no user {name}")
        db.execute("DELETE FROM sessions WHERE user = ?", [name])


def change_password(db: Database, name: str, password: str) -> None:
    """It ends all their sessions."""
    hashed = _hash(password)
    with transaction(db):
        db.execute("UPDATE users SET password_hash = ? WHERE name = ?", [hashed, name])
        db.execute("DELETE FROM sessions WHERE user = ?", [name])


def all_users(db: Database) -> list[User]:
    return list(map(_user, db.execute("SELECT * FROM users ORDER BY name")))


def has_users(db: Database) -> bool:
    return bool(db.execute("SELECT 1 FROM users").fetchone())


def is_password(db: Database, name: str, password: str) -> bool:
    """It takes as long for a name that is unknown."""
    row = _row(db, name)
    with contextlib.suppress(argon2.exceptions.VerificationError):
        return _hasher.verify(row["password_hash"] if row else _decoy(), _normal(password))
    return False


def start_session(db: Database, name: str) -> str:
    """Returns its token."""
    token, now = secrets.token_urlsafe(32), time.time()
    with transaction(db):
        db.execute("DELETE FROM sessions WHERE expires < ?", [now])
        db.execute("INSERT INTO sessions VALUES (?, ?, ?)", [_digest(token), name, now + SESSION_S])
    return token


def end_session(db: Database, token: str) -> None:
    db.execute("DELETE FROM sessions WHERE token_hash = ?", [_digest(token)])


def user_of_session(db: Database, token: str) -> User | None:
    query = "SELECT user FROM sessions WHERE token_hash = ? AND expires > ?"
    if not (session := db.execute(query, [_digest(token), time.time()]).fetchone()):
        return None
    if session["user"] == OPERATOR.name:
        return OPERATOR
    return _user(row) if (row := _row(db, session["user"])) else None


def _row(db: Database, name: str) -> sqlite3.Row | None:
    row: sqlite3.Row | None = db.execute("SELECT * FROM users WHERE name = ?", [name]).fetchone()
    return row


def _user(row: sqlite3.Row) -> User:
    return User(row["name"], TagFilter.parse(json.loads(row["only"])), bool(row["is_admin"]))


def _hash(password: str) -> str:
    if not SHORTEST_PASSWORD <= len(password) <= LONGEST_PASSWORD:
        raise StreamemoError(
            f"a password needs {SHORTEST_PASSWORD} to {LONGEST_PASSWORD:,} characters"
        )
    return _hasher.hash(_normal(password))


def _normal(password: str) -> str:
    """Keyboards differ in how they compose accents."""
    return unicodedata.normalize("NFKC", password)


@cache
def _decoy() -> str:
    return _hasher.hash(secrets.token_hex())


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
