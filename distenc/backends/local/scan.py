"""Ordered training values for rows in memory: a whole frame, or one block of a larger one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc import errors, kernels, keys, stored
from distenc.backends.local.order import Order
from distenc.backends.local.rows import Rows
from distenc.backends.local.terms import TILE, Terms
from distenc.errors import InvalidValueError
from distenc.formulas import Sums, pooled
from distenc.keys import Key
from distenc.labels import Labels
from distenc.layout import Term
from distenc.outputs import Baseline, Rule, baseline_of, visible_parts
from distenc.recipe import Recipe, label
from distenc.statistics import Codes, Floats, Statistics
from distenc.stored import Table
from distenc.training import OrderedRules, overrides_missing, scanned_keys, training_values


@dataclass(frozen=True)
class Start:
    """One key's state when a scan begins."""

    codes: Codes
    size: int
    #: By code, the sums of earlier blocks' rows that every row here may see, if there are such blocks. As many
    #: channels again may hold those of rows that tie with this block's first ones.
    carry: Floats | None


class Scan:
    """A walk through rows from earliest to latest, repeated for each key."""

    def __init__(self, recipe: Recipe, order: Order, labels: Labels, baseline: Baseline) -> None:
        self._recipe = recipe
        self._order = order
        self._labels = order.arrange(labels)
        self._baseline = baseline
        self._visible: dict[Term, Floats] = {}

    def set_baseline(self, start: Start) -> None:
        """Give each row the `visible_parts` of its baseline, from all rows that it may see."""
        parts = visible_parts(self._recipe)
        self._visible = {part: np.empty(len(self._labels)) for part in parts}
        for tile, seen in self._walk(start):
            for part, values in baseline_of(parts, seen).items():
                self._visible[part][tile] = values

    def write(self, columns: Sequence[pa.ChunkedArray], start: Start, rule: Rule, out: NDArray[Any]) -> None:
        """Write one key's terms, in the rows' stored order."""
        missing = None
        if overrides_missing(self._recipe):
            missing = self._order.arrange(np.any([keys.is_missing(column) for column in columns], axis=0))
        for tile, seen in self._walk(start):
            baseline = {**self._baseline, **{part: values[tile] for part, values in self._visible.items()}}
            terms = training_values(self._recipe, rule, seen, baseline, None if missing is None else missing[tile])
            for own, values in zip(out, terms, strict=True):
                own[self._order.stored_rows(tile)] = values

    def _walk(self, start: Start) -> Iterator[tuple[slice, list[Sums]]]:
        """Tiles of rows, each with the sums that its rows see."""
        codes, visible, (channels, fields) = self._order.arrange(start.codes), self._order.visible, self._recipe.shape
        if start.carry is None:
            running, tied = kernels.new_running(start.size, channels, fields), np.empty(0)
        else:
            running, tied = kernels.running_from(start.carry[:, :channels]), start.carry[:, channels:]
        first_rows = int(np.searchsorted(visible, 1)) if tied.size else 0
        for begin, end in ((0, first_rows), (first_rows, len(codes))):
            if begin:
                running = kernels.running_from(pooled(kernels.sums_of(running, fields), tied))
            for row in range(begin, end, TILE):
                seen = np.empty((channels, fields, min(TILE, end - row)))
                kernels.scan(codes, self._labels.values, self._labels.weights, visible, row, running, seen)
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


def scan_block(rows: Rows, rules: OrderedRules, carries: Sequence[Statistics], *, complete: bool) -> NDArray[Any]:
    """The outputs of a block, given each scanned key's *carry*: its statistics in earlier blocks.

    If carries are `complete`, they list every category of the block, and any other is an error.
    """
    recipe = rules.recipe
    scan = Scan(recipe, Order.of(rows, recipe.scheme), rows.labels(recipe), rules.baseline)
    if () in scanned_keys(recipe):
        scan.set_baseline(_resume([], rows.size, carries[-1]))
    terms = Terms(recipe, rows.size)
    for position, (key, rule, carry) in enumerate(zip(recipe.keys, rules.rules, carries, strict=False)):
        columns = rows.key(key)
        start = _resume(columns, rows.size, carry)
        if complete and start.size > len(carry):
            raise InvalidValueError(errors.new_category(label(key)))
        scan.write(columns, start, rule, terms[position])
    return terms.outputs()


def _resume(columns: Sequence[pa.ChunkedArray], rows: int, carry: Statistics) -> Start:
    index = kernels.Index([keys.category_type(column.type) for column in columns])
    carried = index.add(carry.categories, len(carry))
    codes = index.add(columns, rows)
    sums = np.zeros((len(index), *carry.sums.shape[1:]))
    sums[carried] = carry.sums
    return Start(codes, len(index), sums)
