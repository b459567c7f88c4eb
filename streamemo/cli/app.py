"""The table of commands."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from streamemo.cli import (
    demo,
    devices,
    erase,
    evaluate,
    inspect,
    listen,
    record,
    report,
    serve,
    tail,
    test_alert,
    train,
    tune,
    user,
)
from streamemo.cli.call_options import CommandWithPaths
from streamemo.errors import StreamemoError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"streamemo {version('streamemo')}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """A real-time speech emotion monitor. Try `streamemo demo` first."""


def _ending_quietly(command: Callable[..., None]) -> Callable[..., None]:
    """A reader that has closed its pipe has all it wants; any other I/O error is one line."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            command(**arguments)
            sys.stdout.flush()
        except OSError as error:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # nothing left to flush
            if not isinstance(error, BrokenPipeError):
                raise StreamemoError(str(error)) from error

    return run


for _command in (
    listen.listen,
    serve.serve,
    user.user,
    tail.tail,
    report.report,
    erase.erase,
    demo.demo,
    devices.devices,
    test_alert.post_test_alert,
    train.train,
    evaluate.evaluate,
    tune.tune,
    inspect.inspect,
    record.record,
):
    _name = _command.__module__.rpartition(".")[2].replace("_", "-")
    app.command(_name, cls=CommandWithPaths)(_ending_quietly(_command))
