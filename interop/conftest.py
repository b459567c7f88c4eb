import os
import subprocess
from pathlib import Path

import pytest

from tests.conftest import call, default, listener, speech  # noqa: F401
from tests.helpers import program


@pytest.fixture(autouse=True)
def _own_network(default):  # noqa: F811
    """With only loopback in it, since these programs listen on every address that they find."""
    with open("/proc/thread-self/ns/net") as before:
        os.unshare(os.CLONE_NEWNET)
        subprocess.run([program("ip"), "link", "set", "lo", "up"], check=True)
        for name in ("rmem", "wmem"):  # so that a monitor that hangs soon fills them
            Path(f"/proc/sys/net/ipv4/tcp_{name}").write_text("4096 16384 16384")
        yield
        os.setns(before, os.CLONE_NEWNET)


@pytest.fixture
def start(tmp_path):
    """Starts a program, with its output in a file, and ends it after the test."""
    started = []

    def run(*command, **options):
        with (tmp_path / f"{Path(command[0]).name}-{len(started)}.out").open("w") as output:
            options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output} | options
            started.append(subprocess.Popen(list(map(str, command)), cwd=tmp_path, **options))
        return started[-1]

    yield run
    for process in started:
        process.terminate()
    for process in started:
        process.wait(20)
