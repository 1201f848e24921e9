"""Ordered training values for rows in memory: a whole frame, or one block of a larger one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import errors, kernels
from distenc.errors import InvalidValueError
from distenc.kernels.arrays import Codes, Floats
from distenc.kernels.pooling import AGELESS, SQUARES, Ages
from distenc.model.late_labels import Arrivals
from distenc.model.outputs import Baseline, Rule, baseline_of, visible_parts
from distenc.model.training import OrderedRules, overrides_missing, scanned_keys, training_values
from distenc.rows.rows import Rows
from distenc.rows.terms import TILE, Terms
from distenc.rows.timeline import Timeline
from distenc.spec.layout import Term
from distenc.spec.recipe import Recipe, label
from distenc.stats import categories as keys
from distenc.stats.categories import Key
from distenc.stats.formulas import Sums, pooled
from distenc.stats.statistics import Statistics, index_for
from distenc.storage import parquet_tables as stored
from distenc.storage.parquet_tables import Table


@dataclass(frozen=True)
class Start:
    """One key's state when a scan begins."""

    key: Key
    columns: Sequence[pa.ChunkedArray]
    index: kernels.Index
    codes: Codes
    #: By code, the sums of earlier blocks' rows that every row here may see, if there are such blocks. As many
    #: channels again may hold those of rows that tie with this block's first ones.
    carry: Floats | None = None

    @classmethod
    def of(cls, rows: Rows, key: Key, carry: Statistics | None = None) -> Start:
        columns = rows.key(key)
        index = index_for(columns)
        if carry is None:
            return cls(key, columns, index, index.add(columns, rows.size))
        categories, kept = _like(columns, key, carry.categories)
        before = carry.sums[kept]
        carried, codes = index.add(categories, len(before)), index.add(columns, rows.size)
        sums = np.zeros((len(index), *carry.sums.shape[1:]))
        sums[carried] = before
        return cls(key, columns, index, codes, sums)

    def codes_of(self, others: Arrivals) -> Codes:
        """A category that no row here has gets the first code that is free."""
        columns, kept = _like(self.columns, self.key, others.key(self.key))
        codes = np.full(len(others), -1, np.int32)
        codes[kept] = self.index.find(columns, len(codes[kept]))
        return np.where(codes < 0, np.int32(len(self.index)), codes)


def _like(columns: Sequence[pa.ChunkedArray], key: Key, others: Sequence[Any]) -> tuple[Sequence[Any], Any]:
    """Categories from other blocks that these columns can hold, in their types, and which rows they are."""
    types = [keys.category_type(column.type) for column in columns]
    if types == [keys.category_type(other.type) for other in others]:
        return others, slice(None)
    types = [pa.null() if keys.is_missing(own).all() else type_ for own, type_ in zip(columns, types, strict=True)]
    return keys.convert_key(key, list(map(keys.as_categories, others)), types)


class Scan:
    """A walk through rows from earliest to latest, repeated for each key."""

    def __init__(self, recipe: Recipe, timeline: Timeline, baseline: Baseline) -> None:
        self._recipe = recipe
        self._timeline = timeline
        self._order = timeline.order
        self._baseline = baseline
        self._visible: dict[Term, Floats] = {}

    def set_baseline(self, start: Start) -> None:
        """Give each row the `visible_parts` of its baseline, from all rows that it may see."""
        parts = visible_parts(self._recipe)
        self._visible = {part: np.empty(len(start.codes)) for part in parts}
        # These are ratios, which fading would not change, except to 0 / 0.
        for tile, seen in self._walk(start, AGELESS):
            for part, values in baseline_of(parts, seen).items():
                self._visible[part][tile] = values

    def write(self, start: Start, rule: Rule, out: NDArray[Any]) -> None:
        """Write one key's terms, in the rows' stored order."""
        missing = None
        if overrides_missing(self._recipe):
            missing = self._order.arrange(np.any([keys.is_missing(column) for column in start.columns], axis=0))
        for tile, seen in self._walk(start, self._timeline.ages):
            baseline = {**self._baseline, **{part: values[tile] for part, values in self._visible.items()}}
            terms = training_values(self._recipe, rule, seen, baseline, None if missing is None else missing[tile])
            for own, values in zip(out, terms, strict=True):
                own[self._order.stored_rows(tile)] = values

    def _walk(self, start: Start, ages: Ages) -> Iterator[tuple[slice, list[Sums]]]:
        """Tiles of rows, each with the sums that its rows see."""
        timeline, (channels, fields) = self._timeline, self._recipe.shape
        codes, label_codes = timeline.arrange(start.codes, list(map(start.codes_of, timeline.others)))
        if start.carry is None:
            running, tied = kernels.new_running(len(start.index) + 1, channels, fields), np.empty(0)
        else:
            carry = np.concatenate([start.carry, np.zeros_like(start.carry[:1])]) if timeline.others else start.carry
            running, tied = kernels.running_from(carry[:, :channels]), carry[:, channels:]
        labels, first_rows = timeline.labels, int(np.searchsorted(self._order.visible, 1)) if tied.size else 0
        for begin, end in ((0, first_rows), (first_rows, len(codes))):
            if begin:
                running = kernels.running_from(pooled(kernels.sums_of(running, fields), tied))
            for row in range(begin, end, TILE):
                seen = np.empty((channels, min(fields, SQUARES + labels.squares), min(TILE, end - row)))
                kernels.scan(labels.coded(label_codes), codes, timeline.visible, ages, row, running, seen)
                yield slice(row, row + seen.shape[2]), list(map(Sums.of, seen))


def carry_from(history: Table, key: Key, batch: Statistics) -> Floats:
    """What a fitted table holds of each of a batch's categories."""
    categories = [keys.untyped_if_null(member) for member in batch.categories]
    types = [member.type for member in categories]
    index = kernels.Index(types)
    codes = index.add(categories, len(batch))
    sums = np.zeros((len(index) + 1, *batch.sums.shape[1:]))  # the last row is for code -1
    for part in (part.converted(key, types) for part in stored.parts_of(history)):
        sums[index.find(part.categories, len(part))] = part.sums
    return sums[codes]


def scan_block(
    rows: Rows, rules: OrderedRules, carries: Sequence[Statistics], others: Sequence[Arrivals], *, complete: bool
) -> NDArray[Any]:
    """The outputs of a block, given each scanned key's *carry*: its statistics in earlier blocks.

    `others` are the labels of earlier blocks that arrive during this one. If carries are `complete`,
    they list every category of the block, and any other is an error.
    """
    recipe = rules.recipe
    scan = Scan(recipe, Timeline.of(rows, recipe, rows.labels(recipe), others), rules.baseline)
    if () in scanned_keys(recipe):
        scan.set_baseline(Start.of(rows, (), carries[-1]))
    terms = Terms(recipe, rows.size)
    for position, (key, rule, carry) in enumerate(zip(recipe.keys, rules.rules, carries, strict=False)):
        start = Start.of(rows, key, carry)
        if complete and len(start.index) > len(carry):
            raise InvalidValueError(errors.new_category(label(key)))
        scan.write(start, rule, terms[position])
    return terms.outputs()
