"""Dask: the cluster that --scheduler names, the current client, or else threads in this process."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from distributed import Client

from distenc.backends.dask.runner import current_client
from distenc.backends.files.engines import engine_for
from distenc.cli.engines import Engine
from distenc.cli.engines.files import FilesEngine
from distenc.cli.settings import Settings


@contextmanager
def started(settings: Settings) -> Iterator[Engine]:
    with Client(settings.scheduler) if settings.scheduler else nullcontext(current_client()) as client:
        yield FilesEngine(settings, engine_for(client))
