"""Settings that must be made before NumPy is loaded. Every process that a test starts has them."""

import os
import sys

from streamemo.cli import use_one_thread

use_one_thread()
# The tests start hundreds of processes, which would otherwise each compile every module again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
