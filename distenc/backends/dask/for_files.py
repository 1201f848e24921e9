"""A Dask client, as the engine of `Files`. Results stay with its workers, and a lost one is computed again."""

from __future__ import annotations

from distributed import Client, LocalCluster

from distenc.backends.dask.runner import DaskRunner
from distenc.backends.files.engines import Engine
from distenc.storage.budget import Budget


class DaskEngine(Engine):
    """The workers of one client, which need not be the current one."""

    def __init__(self, client: Client) -> None:
        self.runner = DaskRunner(client)
        self._on_this_machine = isinstance(client.cluster, LocalCluster)

    @property
    def budget(self) -> Budget:
        return Budget.current(on_this_machine=self._on_this_machine)


ENGINE = DaskEngine
