"""Make, upgrade and open the database."""

import contextlib
import os
import sqlite3
import sys
from collections.abc import Iterable, Iterator
from importlib.resources import files
from pathlib import Path

import msgspec

from streamemo.errors import StoreError
from streamemo.tags import TagFilter, Tags

VERSION = 1  # `version_N.sql` upgrades version N - 1
APPLICATION_ID = int.from_bytes(b"semo")
BUSY_S = 30.0
IN_LIST = "IN (SELECT value FROM json_each(?))"  # its parameter comes from `to_json`

Database = sqlite3.Connection


def prepare(path: Path, *, create: bool) -> None:
    """Check that it is a console's database, and bring it to this release's version."""
    if not (create or path.exists()):
        raise StoreError(f"there is no console database at {path}; name it with --store FILE")
    try:
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
        with connect(path) as db:
            _upgrade(db, path)
    except OSError as error:
        raise StoreError(f"cannot use {path} for the console: {error.strerror}") from error


@contextlib.contextmanager
def connect(path: Path) -> Iterator[Database]:
    """For one thread at a time. Each statement is committed, unless it is in a `transaction`."""
    uri = f"{path.absolute().as_uri()}?mode=rw"
    try:
        db = sqlite3.connect(
            uri, timeout=BUSY_S, uri=True, autocommit=True, check_same_thread=False
        )
        with contextlib.closing(db):
            db.row_factory = sqlite3.Row
            db.executescript("PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY")
            yield db
    except sqlite3.DatabaseError as error:
        raise StoreError(f"cannot use {path} for the console: {error}") from error


@contextlib.contextmanager
def transaction(db: Database) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    try:
        yield
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")


@contextlib.contextmanager
def snapshot(db: Database) -> Iterator[None]:
    """For reads that must agree. A call's row gets a new id whenever its streams change."""
    db.execute("SAVEPOINT reading")
    try:
        yield
    finally:
        db.execute("RELEASE reading")


@contextlib.contextmanager
def sole_indexer(path: Path) -> Iterator[None]:
    """Two consoles on one database would each store the events that they share."""
    with open(f"{path.resolve()}-lock", "wb") as file:
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError, PermissionError:
                raise StoreError(
                    f"another console is using {path}: stop it, or name another file with --store"
                ) from None
        yield


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def term(key: str, value: str) -> str:
    """A tag as it is in `terms`. JSON escapes quotes, so no other tag can contain this."""
    return to_json([key, value.casefold()])


def terms_of(*versions: Tags) -> str:
    return "".join(sorted({term(*pair) for tags in versions for pair in tags.items()}))


def where_tags(filters: Iterable[TagFilter], column: str = "terms") -> tuple[str, list[str]]:
    """The condition that a call or a case meets every filter, and its parameters."""
    choices = [[term(key, v) for v in values] for f in filters for key, values in f.values.items()]
    has_term = f"instr({column}, ?)"
    conditions = [f"({' OR '.join([has_term] * len(terms))})" for terms in choices]
    return " AND ".join(conditions) or "TRUE", [each for terms in choices for each in terms]


def _upgrade(db: Database, path: Path) -> None:
    is_new = not db.execute("SELECT 1 FROM sqlite_schema").fetchone()
    if not is_new and db.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise StoreError(f"{path} is another program's database; name another with --store FILE")
    db.execute("PRAGMA journal_mode = WAL")
    with transaction(db):
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise StoreError(f"{path} is from a newer streamemo (version {version}); upgrade")
        for number in range(version + 1, VERSION + 1):
            db.executescript(files(__package__).joinpath(f"version_{number}.sql").read_text())
            db.execute(f"PRAGMA user_version = {number}")
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
