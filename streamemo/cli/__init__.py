"""The command line: parsing and wiring only. A command imports what it needs when it runs."""

import atexit
import gc
import io
import os
import sys

from streamemo.errors import StreamemoError


def main() -> None:
    from streamemo.cli.app import app
    from streamemo.cli.options import print_message

    if sys.stdout is None:
        sys.exit("streamemo: standard output is closed; send it to the null device instead")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    try:
        app(prog_name="streamemo")
    except StreamemoError as error:
        print_message(str(error))
        sys.exit(1)


def keep_all_objects() -> None:
    """For a command that keeps nearly all that it makes: collecting would only cost time."""
    gc.disable()
    atexit.register(gc.freeze)


def use_one_thread() -> None:
    """Call before NumPy loads. A monitor's products are small, and idle BLAS threads spin."""
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ[name] = "1"
