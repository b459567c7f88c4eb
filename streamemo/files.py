"""The cache folder, writing a file without leaving half of one, and sharing a log."""

import contextlib
import hashlib
import os
import shutil
import sys
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from streamemo.errors import StreamemoError

DIGESTED_BYTES = 1 << 16  # at each end of a file


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("STREAMEMO_CACHE") or Path(base, "streamemo"))


def write_whole(
    path: Path, content: bytes, *, private: bool = True, as_it_was: bool = False
) -> None:
    """Replace `path` in one step, so readers and concurrent writers see the old file or the new.

    A private file is readable by its owner alone. With `as_it_was`, one that exists keeps its owner
    and its permissions, and a link to it stays a link.
    """
    path = path.resolve() if as_it_was else path
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.touch(0o600 if private else 0o666)
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if as_it_was and path.exists():
                copy_access(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StreamemoError(f"cannot write {path}: {error.strerror}") from error


def copy_access(original: Path, copy: Path) -> None:
    """Or the monitor that uses the original could not use its replacement."""
    old, new = original.stat(), copy.stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        shutil.chown(copy, old.st_uid, old.st_gid)
    shutil.copymode(original, copy)


def check_writable(path: Path, not_over: Iterable[Path] = ()) -> None:
    """Fail now, rather than after the slow work whose result goes to `path`."""
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if path.exists() and any(other.exists() and path.samefile(other) for other in not_over):
        raise StreamemoError(f"cannot write {path}: it is also an input; name another file")
    if path.is_dir():
        raise StreamemoError(f"cannot write {path}: it is a folder; name a file")
    if path.exists() and not path.is_file():
        raise StreamemoError(f"cannot write {path}: it is not a regular file")
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise StreamemoError(f"cannot write {path}: {folder} is not a writable folder")


def digest_of(path: Path, n_bytes: int) -> str:
    """Of a file's size and its ends, or nothing if it cannot be read."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        ends = file.read(DIGESTED_BYTES)
        file.seek(max(n_bytes - DIGESTED_BYTES, 0))
        ends += file.read(DIGESTED_BYTES)
        return hashlib.sha256(b"%d %b" % (n_bytes, ends)).hexdigest()[:16]
    return ""


def was_replaced(path: Path, descriptor: int) -> bool:
    """Whether `path` has been rotated away since it was opened."""
    try:
        return not os.path.samestat(path.stat(), os.fstat(descriptor))
    except FileNotFoundError:
        return True


@contextlib.contextmanager
def locked(file: IO[bytes]) -> Iterator[None]:
    """Keep other writers of a log out, where the file system has locks.

    The lock is lost if this process closes any descriptor of that file.
    """
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with contextlib.suppress(OSError):
                fcntl.lockf(file, fcntl.LOCK_EX)
                stack.callback(fcntl.lockf, file, fcntl.LOCK_UN)
        yield
