"""Dask: the cluster that --scheduler names, the current client, or else threads in this process."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from distributed import Client

from distenc.cli.engines import Engine
from distenc.cli.engines.files import FilesEngine
from distenc.cli.settings import Settings
from distenc.internal import files
from distenc.internal.dask import current_client


@contextmanager
def started(settings: Settings) -> Iterator[Engine]:
    with Client(settings.scheduler) if settings.scheduler else nullcontext(current_client()) as client:
        yield FilesEngine(settings, files.engine_for(client))
