"""Writing a Dask frame to an output. Each task writes its own partition, as those of `Files` do."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial

import dask.dataframe as dd
import pandas as pd

from distenc.backends.dask.runner import DaskRunner, as_tasks
from distenc.backends.memory.pandas_results import as_table
from distenc.datafiles import parts
from distenc.datafiles.writers import Writer, two_values
from distenc.storage.places import Place


@dataclass(frozen=True)
class DaskWriter(Writer):
    """Some columns of a Dask frame, among which its index may be."""

    frame: dd.DataFrame
    names: tuple[str, ...]

    @property
    def columns(self) -> list[str]:
        return list(self.names)

    def some_values(self, name: str) -> list[str | None]:
        narrow = self.frame[[name] if name in self.frame.columns else []]
        by_partition = DaskRunner().collect(partial(_two_values, name), as_tasks(narrow))
        return [value for values in by_partition for value in values]

    def without(self, names: Collection[str]) -> Writer:
        return replace(self, names=tuple(name for name in self.names if name not in names))

    def write(self, folder: Place, format_: str, partition_by: Sequence[str]) -> None:
        partitions = as_tasks(self.frame)
        write = partial(_write, self.columns, folder, partition_by)
        DaskRunner().collect(write, partitions, range(len(partitions)))
        folder.remove_drafts()


def _two_values(name: str, partition: pd.DataFrame) -> list[str | None]:
    return two_values(as_table(partition).select([name]))


def _write(names: list[str], folder: Place, partition_by: Sequence[str], partition: pd.DataFrame, number: int) -> None:
    table = as_table(partition).select(names)
    parts.write_part(table, number, table.schema, folder, partition_by)
