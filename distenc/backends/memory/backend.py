"""Frames in memory. Each key is fitted and encoded in one go, so that its column is hashed once."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from numpy.typing import NDArray

from distenc import kernels
from distenc.backends import Backend
from distenc.backends.memory.tiles import fit_tiles
from distenc.model import late_labels as arrivals
from distenc.model.late_labels import Arrivals
from distenc.model.merging import merged_table, with_due
from distenc.model.model import Model
from distenc.model.overall import FittedKey, Fitting
from distenc.model.training import CellRules, cell_keys, scanned_keys, scanned_tables, totals_and_seen
from distenc.rows.lookup import look_up
from distenc.rows.order import span_of
from distenc.rows.rows import Rows
from distenc.rows.scan import Scan, Start, carry_from
from distenc.rows.terms import Terms
from distenc.rows.timeline import Timeline
from distenc.spec import order_ranges as spans
from distenc.spec.recipe import Recipe
from distenc.spec.targets import Target
from distenc.spec.timing import Timing
from distenc.stats.labels import Labels, Moments
from distenc.stats.statistics import Statistics
from distenc.storage.parquet_tables import Table

if TYPE_CHECKING:
    from distenc.rows.sampling import Sample


class LocalBackend(Backend):
    @abstractmethod
    def _read(self, threads: int) -> Rows:
        """The frame's columns."""

    @abstractmethod
    def _attach(self, recipe: Recipe, outputs: NDArray[Any], *, nulls: bool = True) -> Any:
        """A new frame, with each row of `outputs` as a column. If they may have `nulls`, NaN stands for those."""

    @cached_property
    def rows(self) -> Rows:
        return self._read(1 if self.in_task else pa.cpu_count())

    def type_of(self, name: str) -> pa.DataType:
        return pa.null()

    def some_text(self, name: str) -> list[str]:
        return self.rows.some_text(name)

    def count_dropped_labels(self, recipe: Recipe) -> int:
        return self.rows.count_dropped_labels(recipe)

    def classes(self, target: Target, timing: Timing) -> list[str]:
        return self.rows.classes(target, timing)

    def aggregate(self, recipe: Recipe) -> Model:
        labels, fitting = self._labels(recipe)

        def fit(rows: Rows, position: int) -> FittedKey:
            return fitting.fit(labels.by_category(rows.key(recipe.keys[position]))[1])

        return _fit(self.rows, fitting, fit, fit_tiles(self.rows, fitting, labels, None))

    def scan(self, recipe: Recipe, history: Model | None) -> tuple[Model, Any]:
        rows = self.rows
        labels, fitting = self._labels(recipe)
        before: list[Table] = []
        others: list[Arrivals] = []
        if history:
            before, clock = scanned_tables(history), fitting.after(history.fitting).clock
            others = [Arrivals.waiting_in(part, recipe) for part in arrivals.due(history.fitting.waiting, clock)]
            history = with_due(history, clock, self.work_folder)
            fitting = fitting.after(history.fitting).with_remaining(self.work_folder)
        scan = Scan(recipe, Timeline.of(rows, recipe, labels, others), fitting.baseline)
        terms = Terms(recipe, rows.size)

        def begin(rows: Rows, position: int) -> tuple[Start, Statistics]:
            start = Start.of(rows, scanned_keys(recipe)[position])
            own = Statistics(start.index.categories(), labels.sums(start.codes, len(start.index)))
            return replace(start, carry=carry_from(before[position], start.key, own)) if before else start, own

        def encode(rows: Rows, position: int) -> FittedKey:
            start, own = begin(rows, position)
            table: Table = own
            if history:
                table = merged_table(start.key, history.tables[position], own.labelled(), self.work_folder)
            fitted = fitting.fit(table)
            scan.write(start, fitting.rule(position, fitted, ordered=True), terms[position])
            return fitted

        if () in scanned_keys(recipe):
            scan.set_baseline(begin(rows, len(recipe.keys))[0])
        return _fit(rows, fitting, encode, {}), self._attach(recipe, terms.outputs())

    def look_up_cells(self, recipe: Recipe) -> tuple[Model, Any]:
        labels, fitting = self._labels(recipe)
        rows = self.rows.with_folds(recipe.scheme)
        terms, keys = Terms(recipe, rows.size), cell_keys(recipe)
        rules = CellRules.of(fitting, *(labels.by_category(rows.key(key))[1] for key in keys[len(recipe.keys) :]))

        def encode(rows: Rows, position: int) -> FittedKey:
            codes, cells = labels.by_category(rows.key(keys[position]))
            totals, seen = totals_and_seen(recipe, cells)
            fitted = fitting.fit(totals)
            kernels.gather(rules.values(fitting.rule(position, fitted), cells, seen), codes, terms[position])
            return fitted

        tiled = fit_tiles(rows, fitting, labels, terms.values) if rows.folds is None else {}
        return _fit(rows, fitting, encode, tiled), self._attach(recipe, terms.outputs())

    def look_up(self, model: Model) -> Any:
        recipe = model.recipe
        outputs = look_up(self.rows, model.lookups, recipe)
        return self._attach(
            recipe, outputs, nulls="null" in (recipe.unseen, recipe.missing) or "variance" in recipe.kinds
        )

    def sample(self, recipe: Recipe, wanted: int) -> Sample:
        from distenc.rows.sample import sample  # which loads pandas

        return sample(self.rows, recipe, wanted)

    def _labels(self, recipe: Recipe) -> tuple[Labels, Fitting]:
        """The labels that have arrived by the last row."""
        self.rows.check(recipe)
        span, waiting = span_of(self.rows, recipe.scheme), tuple[Table, ...]()
        if recipe.timing.delays:
            own, clock = self.rows.arrivals(recipe), spans.clock(recipe.scheme, span)
            labels = own.labels.without(own.arrivals > clock).fading(recipe.timing, own.times)
            waiting = own.waiting(clock, self.rows.threads)
        else:
            labels = self.rows.labels(recipe)
        return labels, Fitting(recipe, Moments.of(labels, recipe), span, waiting)


def _fit(rows: Rows, fitting: Fitting, fit_key: Callable[[Rows, int], FittedKey], done: dict[int, FittedKey]) -> Model:
    """Fit the keys that are not `done` yet."""
    keys = fitting.recipe.keys
    left = [at for at in range(len(keys)) if at not in done]
    fitted = done | dict(
        zip(left, rows.each(lambda rows, at: fit_key(rows, left[at]), [keys[at] for at in left]), strict=True)
    )
    return Model(fitting, tuple(fitted[at] for at in range(len(keys))))
