import shutil

import pytest

from tests.console.sites import Site, add_users
from tests.helpers import Process


@pytest.fixture(scope="session")
def _users(tmp_path_factory):
    return add_users(tmp_path_factory.mktemp("users") / "console.db")


@pytest.fixture
def store(_users, tmp_path):
    """A database with the users `lead` and `red`."""
    return shutil.copy(_users, tmp_path / "console.db")


@pytest.fixture
def serve():
    """Starts `streamemo serve`, and ends it after the test."""
    started = []

    def start(*arguments):
        started.append(Process("serve", "--web", ":0", *arguments))
        return Site(started[-1])

    yield start
    for process in started:
        process.kill()
