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
from distenc.errors import InvalidValueError
from distenc.keys import Key
from distenc.recipe import Recipe, label
from distenc.smoothing import Rule, visible_prior
from distenc.statistics import Codes, Floats, Statistics
from distenc.stored import Table
from distenc.training import OrderedRules, overrides_missing, scanned_keys, training_value

_TILE = 1 << 15  # rows smoothed at a time, so that the formula's temporaries stay in the cache


@dataclass(frozen=True)
class Start:
    """One key's state when a scan begins."""

    codes: Codes
    #: By code, the count and sum of earlier blocks' rows that every row here may see. Two more columns may
    #: hold those of rows that tie with this block's first ones. Without earlier blocks it needs no column.
    carry: Floats


class Scan:
    """A walk through rows from earliest to latest, repeated for each key."""

    def __init__(self, recipe: Recipe, order: Order, labels: Floats, prior: float) -> None:
        self._recipe = recipe
        self._order = order
        self._labels = order.arrange(labels)
        self._prior = prior
        self._priors: Floats | None = None

    def set_visible_prior(self, start: Start) -> None:
        """Give each row the mean of all that it may see as its prior."""
        self._priors = np.empty(len(self._labels))
        for tile, seen in self._walk(start):
            self._priors[tile] = visible_prior(*seen)

    def write(self, columns: Sequence[pa.ChunkedArray], start: Start, rule: Rule, out: NDArray[Any]) -> None:
        """Write one key's values, in the rows' stored order."""
        missing = None
        if overrides_missing(self._recipe):
            missing = self._order.arrange(np.any([keys.is_missing(column) for column in columns], axis=0))
        for tile, seen in self._walk(start):
            prior = self._prior if self._priors is None else self._priors[tile]
            values = training_value(self._recipe, rule, seen, prior, None if missing is None else missing[tile])
            out[self._order.stored_rows(tile)] = values

    def _walk(self, start: Start) -> Iterator[tuple[slice, Any]]:
        """Tiles of rows, each with the counts and the sums that its rows see."""
        codes, visible = self._order.arrange(start.codes), self._order.visible
        running = kernels.new_running(len(start.carry))
        settled, tied = start.carry[:, :2], start.carry[:, 2:]
        first_rows = int(np.searchsorted(visible, 1)) if tied.size else len(codes)
        for begin, end, carried in ((0, first_rows, settled), (first_rows, len(codes), tied)):
            running[:, : carried.shape[1]] += carried
            for row in range(begin, end, _TILE):
                seen = np.empty((2, min(_TILE, end - row)))
                kernels.scan(codes, self._labels, visible, row, running, seen)
                yield slice(row, row + seen.shape[1]), seen


def carry_from(history: Table, key: Key, batch: Statistics) -> Floats:
    """What a fitted table holds of each of a batch's categories."""
    categories = [keys.untyped_if_null(member) for member in batch.categories]
    types = [member.type for member in categories]
    index = kernels.Index(types)
    codes = index.add(categories, len(batch))
    sums = np.zeros((len(index) + 1, 2))  # the last row is for code -1
    for part in (part.converted(key, types) for part in stored.parts_of(history)):
        sums[index.find(part.categories, len(part))] = part.sums
    return sums[codes]


def scan_block(rows: Rows, rules: OrderedRules, carries: Sequence[Statistics], *, complete: bool) -> NDArray[Any]:
    """The outputs of a block, given each scanned key's *carry*: its statistics in earlier blocks.

    If carries are `complete`, they list every category of the block, and any other is an error.
    """
    recipe = rules.recipe
    scan = Scan(recipe, Order.of(rows, recipe.scheme), rows.labels(recipe), rules.prior)
    if () in scanned_keys(recipe):
        scan.set_visible_prior(_resume([], rows.size, carries[-1]))
    outputs = np.empty((len(recipe.keys), rows.size), recipe.dtype)
    for key, rule, carry, out in zip(recipe.keys, rules.rules, carries, outputs, strict=False):
        columns = rows.key(key)
        start = _resume(columns, rows.size, carry)
        if complete and len(start.carry) > len(carry):
            raise InvalidValueError(errors.new_category(label(key)))
        scan.write(columns, start, rule, out)
    return outputs


def _resume(columns: Sequence[pa.ChunkedArray], rows: int, carry: Statistics) -> Start:
    index = kernels.Index([keys.category_type(column.type) for column in columns])
    carried = index.add(carry.categories, len(carry))
    codes = index.add(columns, rows)
    sums = np.zeros((len(index), carry.sums.shape[1]))
    sums[carried] = carry.sums
    return Start(codes, sums)
