"""A Redis server on loopback."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

from tests.support.processes import free_port, processes, wait_for

#: `make test` puts it beside Python.
PROGRAM = shutil.which("redis-server", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


@contextlib.contextmanager
def redis_server(folder, *settings):
    """Gives the port of a new, empty server, which keeps nothing on disk."""
    port = free_port()
    with processes(folder) as start:
        start(PROGRAM, "--bind", "127.0.0.1", "--port", str(port), "--save", "", *settings)
        wait_for(port)
        yield port
