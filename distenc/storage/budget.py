"""The one rule for which tables are held in memory, and which lie in files."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from distenc import options
from distenc.errors import NoWorkDirError
from distenc.model.model import Model
from distenc.model.rewriting import Rewriter
from distenc.stats.statistics import Statistics, Table, admitted
from distenc.storage import work_folders
from distenc.storage.parquet_tables import ParquetTable
from distenc.storage.places import Place


@dataclass(frozen=True)
class Budget:
    """How large a footprint the driver may hold and broadcast, and where the tables go that do not fit."""

    rows: int
    work_dir: str | None
    #: Whether the workers run on the driver's machine, so that a temporary folder can stand in for a `work_dir`.
    on_this_machine: bool
    #: What the error says if tables must go to files, and there is no folder that the workers can reach.
    shortage: str

    @classmethod
    def current(cls, *, on_this_machine: bool = True) -> Budget:
        """The budget that the options set."""
        rows = options.current().broadcast_rows
        shortage = (
            f"The keys have more categories than broadcast_rows={rows:,} allows (for training values in folds, each "
            "counts once in each fold), or too many late labels are waiting, so the cluster must keep them in files. "
            "Call distenc.set_options(work_dir=...) with a folder or URL that the driver and all workers can reach, "
            "or raise broadcast_rows."
        )
        return cls(rows, options.current().work_dir, on_this_machine, shortage)

    def admits(self, footprints: Sequence[int]) -> list[bool]:
        """For each of some tables, whether it is held in memory. The smallest are, as far as the budget goes."""
        return admitted(footprints, self.rows)

    def place(self, table: Table, *, in_memory: bool) -> Table:
        """A table in memory or in files. It moves only if it is not there yet."""
        if in_memory:
            return table.read()
        return self._within_reach(self.store(table.parts()) if table.is_in_memory else table)

    def applied_to(self, model: Model) -> Model:
        """A model with exactly the admitted keys in memory. A copy that this takes is made only once."""
        is_admitted = tuple(self.admits([table.footprint for table in model.tables]))
        is_within_reach = all(map(self._reaches, [*model.tables, *model.overall.waiting]))
        if is_within_reach and is_admitted == tuple(table.is_in_memory for table in model.tables):
            return model

        def copy(model: Model) -> Model:
            pairs = zip(model.tables, is_admitted, strict=True)
            placed = model.with_tables([self.place(table, in_memory=in_memory) for table, in_memory in pairs])
            waiting = tuple(map(self._within_reach, model.overall.waiting))
            return replace(placed, overall=replace(model.overall, waiting=waiting))

        return model.derived((is_admitted, self.work_dir, is_within_reach), copy)

    def _reaches(self, table: Table) -> bool:
        """Whether the workers can read a table's files, as far as the driver can tell."""
        return self.on_this_machine or not any(folder.is_private for folder in table.work_folders)

    def _within_reach(self, table: Table) -> Table:
        return table if self._reaches(table) else self.store(table.parts())

    def store(self, parts: Iterable[Statistics]) -> ParquetTable:
        """Write the parts of a table to a new work folder."""
        return ParquetTable.write(parts, self.new_folder())

    @property
    def rewriter(self) -> Rewriter:
        """What merges and filters large tables where there is no engine: this process."""
        return Rewriter(self.store, can_store=self.has_folder)

    @property
    def has_folder(self) -> bool:
        """Whether the driver and the workers have a place for files that all of them can reach."""
        return self.on_this_machine or self.work_dir is not None

    def check_has_folder(self) -> None:
        if not self.has_folder:
            raise NoWorkDirError(self.shortage)

    def new_folder(self) -> Place:
        """A new work folder that the driver and the workers share."""
        self.check_has_folder()
        return work_folders.new(self.work_dir)

    def new_folder_if_possible(self) -> Place | None:
        return self.new_folder() if self.has_folder else None
