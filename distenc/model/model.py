"""A fitted model: a recipe and its statistics. It never changes, so lazy results can keep it."""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from distenc import errors, options
from distenc.errors import InvalidValueError
from distenc.export.single_rows import RowScorer
from distenc.kernels.pooling import SUM
from distenc.model.journal import Journal
from distenc.model.lookup import Lookup, StoredLookup
from distenc.model.overall import FittedKey, Fitting
from distenc.model.scoring import Scoring
from distenc.spec.order_ranges import Span
from distenc.spec.recipe import Recipe, label
from distenc.stats.formulas import quiet
from distenc.stats.statistics import Statistics
from distenc.storage import parquet_tables as stored
from distenc.storage.parquet_tables import Stored, Table
from distenc.storage.places import Place
from distenc.storage.work_folders import WorkFolder

_FINGERPRINTED_KEYS = 4


@dataclass(frozen=True)
class Model:
    """A recipe, and what was learned with it."""

    fitting: Fitting
    fitted: tuple[FittedKey, ...]
    journal: Journal = field(default_factory=Journal)
    #: Tells this model from every other without reading its tables.
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    _moved: dict[Any, Model] = field(default_factory=dict, compare=False, init=False)

    @classmethod
    def of(cls, fitting: Fitting, statistics: Sequence[Table]) -> Model:
        """From the statistics of all labelled rows. Any that went through files must have arrived whole."""
        for key, table in zip(fitting.recipe.keys, statistics, strict=True):
            if np.any(table.counts.sum(axis=0) != fitting.moments.counts):
                raise errors.lost_file(f"The statistics of key {label(key)!r}")
        return cls(fitting, tuple(map(fitting.fit, stored.gathered(statistics, options.current().broadcast_rows))))

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.fitting, self.fitted, self.journal, self.token)

    def __sizeof__(self) -> int:
        return sum(fitted.statistics.__sizeof__() for fitted in self.fitted)

    @property
    def recipe(self) -> Recipe:
        return self.fitting.recipe

    @property
    def tables(self) -> list[Table]:
        return [fitted.statistics for fitted in self.fitted]

    @property
    def has_stored_keys(self) -> bool:
        return any(isinstance(table, Stored) for table in self.tables)

    @property
    def work_folders(self) -> set[WorkFolder]:
        """The temporary folders that hold its tables, and any copies of them that engines have made."""
        in_files = [table for table in (*self.tables, *self.fitting.waiting) if isinstance(table, Stored)]
        copies = [copy for table in in_files for copy in table.converted.values()]
        owners = {table.folder.owner for table in in_files + copies if table.folder.owner}
        return owners.union(*(moved.work_folders for moved in self._moved.values()))

    @cached_property
    def lookups(self) -> list[Lookup | StoredLookup]:
        """What scores each key."""
        lookups: list[Lookup | StoredLookup] = []
        for position, table in enumerate(self.tables):
            build = self.scoring(position).lookup
            lookups.append(StoredLookup(table, build) if isinstance(table, Stored) else build(table))
        return lookups

    @cached_property
    def row_scorer(self) -> RowScorer:
        return RowScorer(self.recipe, [self.lookup_in_memory(at) for at in range(len(self.fitted))])

    @quiet
    def fingerprint(self) -> tuple[float, ...]:
        """A few numbers that fits of the same rows share, and fits of other rows hardly ever do.

        It is empty for a model with a clock, which tells by its span which rows it cannot hold.
        """
        if self.recipe.scheme.has_clock:
            return ()
        numbers: list[Any] = [self.fitting.moments.sums[:, : SUM + 1]]
        for table in self.tables[:_FINGERPRINTED_KEYS]:
            numbers.append(sum(np.square(part.sums[:, :, : SUM + 1]).sum(axis=0) for part in stored.parts_of(table)))
        return tuple(np.nan_to_num(numbers).ravel().tolist())

    def scoring(self, position: int) -> Scoring:
        rule = self.fitting.rule(position, self.fitted[position])
        return Scoring(self.recipe, position, rule, self.fitting.baseline, self.fitting.moment)

    def table_in_memory(self, position: int) -> Statistics:
        table = self.fitted[position].statistics
        if isinstance(table, Stored):
            raise InvalidValueError(
                f"Key {label(self.recipe.keys[position])!r} has more categories than broadcast_rows admits, so its "
                f"table is not in memory. Read its Parquet files in {table.folder.url!r}, or raise broadcast_rows "
                "before fit or load."
            )
        return table

    def lookup_in_memory(self, position: int) -> Lookup:
        self.fitting.check_scores()
        return self.scoring(position).lookup(self.table_in_memory(position))

    def over(self, span: Span, waiting: tuple[Table, ...] = ()) -> Model:
        return replace(self, fitting=replace(self.fitting, span=span, waiting=waiting))

    def for_broadcast(self, work_folder: Callable[[], Place]) -> Model:
        """The same model, with the keys that `broadcast_rows` does not admit moved to files."""
        weights = [math.inf if isinstance(table, Stored) else stored.weight(table) for table in self.tables]
        fits = stored.admitted(weights, options.current().broadcast_rows)
        excess = tuple(at for at, weight in enumerate(weights) if weight < math.inf and not fits[at])
        if not excess:
            return self
        known = (excess, options.current().work_dir)
        if known not in self._moved:
            fitted, folder = list(self.fitted), work_folder()
            for at in excess:
                table = Stored.written(stored.parts_of(fitted[at].statistics), folder / str(at))
                fitted[at] = replace(fitted[at], statistics=table)
            self._moved[known] = Model(self.fitting, tuple(fitted), self.journal)
        return self._moved[known]
