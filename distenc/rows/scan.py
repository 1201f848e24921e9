"""The walk through rows in memory that gives ordered training values: for a whole frame, or for one shard of one."""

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
from distenc.kernels.pooling import AGELESS, Ages
from distenc.rows.rows import Rows
from distenc.rows.timeline import Timeline
from distenc.spec.keys import Key, as_written
from distenc.spec.layout import Term
from distenc.stats import matching
from distenc.stats.aggregates import Walk
from distenc.stats.arrow_columns import as_categories, is_missing
from distenc.stats.category_types import category_type
from distenc.stats.factorizing import index_for
from distenc.stats.formulas import Sums
from distenc.stats.matching import Selection
from distenc.stats.statistics import Statistics
from distenc.values.late_labels import LateLabels
from distenc.values.outputs import Rule, baseline_of
from distenc.values.training import TrainingRules


@dataclass(frozen=True)
class CodedKey:
    """One key of the rows that are to be scanned."""

    key: Key
    columns: Sequence[pa.ChunkedArray]
    index: kernels.Index
    #: For each row, the code of its category in the index.
    codes: Codes
    #: By code, the sums of the labels from before all these rows, if there are any.
    carry: Floats | None = None

    @classmethod
    def of(cls, rows: Rows, key: Key) -> CodedKey:
        columns = rows.key(key)
        index = index_for(columns)
        return cls(key, columns, index, index.add(columns, rows.size))

    @classmethod
    def with_carry(cls, rows: Rows, key: Key, carry: Statistics) -> CodedKey:
        """The key of rows that continue from some sums. Those must list every category of the rows."""
        columns = rows.key(key)
        index = index_for(columns)
        categories, kept = _in_types_of(columns, key, carry.categories)
        carried_sums = carry.sums[kept]
        carried_codes = index.add(categories, len(carried_sums))
        by_code = np.zeros((len(index), *carry.sums.shape[1:]))
        by_code[carried_codes] = carried_sums
        codes = index.add(columns, rows.size)
        if codes.max(initial=0) >= len(by_code):  # the index itself may also grow by a dictionary's unused values
            raise InvalidValueError(errors.new_category(as_written(key)))
        return cls(key, columns, index, codes, by_code)

    def codes_of(self, foreign: LateLabels) -> Codes:
        """The codes of other rows' labels. A category that no row here has gets the first code that is free."""
        columns, kept = _in_types_of(self.columns, self.key, foreign.key(self.key))
        codes = np.full(len(foreign), -1, np.int32)
        codes[kept] = self.index.find(columns, len(codes[kept]))
        return np.where(codes < 0, np.int32(len(self.index)), codes)


class Scan:
    """A walk through rows from earliest to latest, which is repeated for each key."""

    def __init__(self, rules: TrainingRules, timeline: Timeline) -> None:
        self._rules = rules
        self._blueprint = rules.blueprint
        self._timeline = timeline
        #: For each of the blueprint's `visible_terms`, its value for each row in order.
        self._row_baselines: dict[Term, Floats] = {}

    def find_row_baselines(self, all_rows: CodedKey) -> None:
        """Walk the key `ALL_ROWS`, to give each row the `visible_terms` of its baseline. This comes before `write`."""
        terms = self._blueprint.visible_terms
        self._row_baselines = {term: np.empty(len(all_rows.codes)) for term in terms}
        # Only a weight fades. It would not change the other terms, except to 0 / 0, and no job has both.
        ages = self._timeline.ages if terms[0].kind == "weight" else AGELESS
        for stretch, seen in self._walk(all_rows, ages):
            for term, values in baseline_of(self._blueprint, terms, seen).items():
                self._row_baselines[term][stretch] = values

    def write(self, coded: CodedKey, rule: Rule, out: NDArray[Any]) -> None:
        """Write one key's terms to an array by term and row, with the rows as the frame has them."""
        order = self._timeline.order
        missing = np.empty(0, bool)
        if self._blueprint.overrides_missing:
            missing = order.arrange(np.any([is_missing(column) for column in coded.columns], axis=0))
        for stretch, seen in self._walk(coded, self._timeline.ages):
            baseline = {
                **self._rules.baseline,
                **{term: values[stretch] for term, values in self._row_baselines.items()},
            }
            terms = self._rules.values(rule, seen, baseline, missing[stretch])
            for term_out, values in zip(out, terms, strict=True):
                term_out[order.frame_positions(stretch)] = values

    def _walk(self, coded: CodedKey, ages: Ages) -> Iterator[tuple[slice, list[Sums]]]:
        """Stretches of the rows in order, each with the sums that its rows see in each channel."""
        timeline = self._timeline
        row_codes, label_codes = timeline.arrange(coded.codes, list(map(coded.codes_of, timeline.foreign)))
        walk = Walk(row_codes, timeline.labels.coded(label_codes), timeline.visible, ages)
        code_count = len(coded.index) + 1  # the last is for foreign categories
        return self._blueprint.aggregate.scan(walk, code_count, coded.carry)


def _in_types_of(
    columns: Sequence[pa.ChunkedArray], key: Key, others: Sequence[pa.Array]
) -> tuple[Sequence[pa.Array], Selection]:
    """Other rows' categories in these columns' types, without any that the types cannot hold, and the rows kept."""
    types = [category_type(column.type) for column in columns]
    if types == [category_type(other.type) for other in others]:
        return others, slice(None)
    types = [pa.null() if is_missing(column).all() else type_ for column, type_ in zip(columns, types, strict=True)]
    return matching.convert_key(key, list(map(as_categories, others)), types)
