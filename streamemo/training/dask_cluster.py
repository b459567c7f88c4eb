"""Send joblib's work to a Dask cluster."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any

from joblib import parallel_config

from streamemo.arrays import Floats
from streamemo.errors import StreamemoError, import_extra

CONNECT_S = 10
_client: ContextVar[Any] = ContextVar("client", default=None)


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    """Within this block, parallel work runs on that scheduler's workers. None stays local."""
    if address is None:
        yield
        return
    distributed = import_extra("distributed", "dask", "--cluster")
    try:
        client = distributed.Client(address, timeout=CONNECT_S)
        client.wait_for_workers(1, timeout=CONNECT_S)
    except (OSError, ValueError) as error:
        raise StreamemoError(
            f"no Dask scheduler with a worker answers at {address}: "
            "start `dask scheduler` and `dask worker`"
        ) from error
    with client, parallel_config("dask"), ExitStack() as undo:
        undo.callback(_client.reset, _client.set(client))
        # Dask's memory manager drops a shared matrix's copies, and then one worker gets every task.
        if client.amm.running():
            client.amm.stop()
            undo.callback(client.amm.start)
        yield


def share(matrix: Floats) -> Any:
    """What to pass to tasks in place of `matrix`, so that each worker receives it once."""
    client = _client.get()
    return client.scatter(matrix, broadcast=True, hash=False) if client else matrix
