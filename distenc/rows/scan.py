"""The walk through rows in memory that gives ordered training values: for a whole frame, or for one shard of one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from distenc.kernels.arrays import Floats
from distenc.kernels.pooling import AGELESS
from distenc.rows.coding import CodedKey
from distenc.rows.timeline import Timeline
from distenc.spec.layout import Term
from distenc.stats.aggregates import Walk
from distenc.stats.arrow_columns import is_missing
from distenc.stats.formulas import Growth, Sums
from distenc.values.outputs import Rule, baseline_of
from distenc.values.training import TrainingRules


class Scan:
    """A walk through rows from earliest to latest, which is repeated for each key.

    A *carry* has, by code, the sums of the labels from before all these rows. It is None if there are none.
    """

    def __init__(self, rules: TrainingRules, timeline: Timeline) -> None:
        self._rules = rules
        self._blueprint = rules.blueprint
        self._timeline = timeline
        #: For each of the blueprint's `visible_terms`, its value for each row in order.
        self._row_baselines: dict[Term, Floats] = {}

    def find_row_baselines(self, all_rows: CodedKey, carry: Floats | None) -> None:
        """Walk the key `ALL_ROWS`, to give each row the `visible_terms` of its baseline. This comes before `write`."""
        terms = self._blueprint.visible_terms
        self._row_baselines = {term: np.empty(len(self._timeline.visible)) for term in terms}
        # Only a weight fades. It would not change the other terms, except to 0 / 0, and no job has both.
        ages = self._timeline.ages if terms[0].kind == "weight" else AGELESS
        for stretch, seen in self._scan(all_rows, carry, self._walk_of(all_rows)._replace(ages=ages)):
            for term, values in baseline_of(self._blueprint, terms, seen).items():
                self._row_baselines[term][stretch] = values

    def write(self, coded: CodedKey, carry: Floats | None, rule: Rule, out: NDArray[Any]) -> None:
        """Write one key's terms to an array by term and row, with the rows as the frame has them."""
        self._write(coded, carry, self._walk_of(coded), rule, out)

    def write_and_add_up(self, coded: CodedKey, rule: Rule, out: NDArray[Any]) -> Floats:
        """`write` without a carry. It gives the sums of all labels by code, which the walk has passed anyway."""
        totals: list[Floats] = []
        self._write(coded, None, self._walk_of(coded)._replace(take_totals=totals.append), rule, out)
        return totals[0][: len(coded.index)]

    def _write(self, coded: CodedKey, carry: Floats | None, walk: Walk, rule: Rule, out: NDArray[Any]) -> None:
        timeline = self._timeline
        missing = np.empty(0, bool)
        if self._blueprint.overrides_missing:
            missing = timeline.of_walked_rows(np.any([is_missing(column) for column in coded.columns], axis=0))
        for stretch, seen in self._seen(coded, carry, walk):
            baseline = {
                **self._rules.baseline,
                **{term: values[stretch] for term, values in self._row_baselines.items()},
            }
            terms = self._rules.values(rule, seen, baseline, missing[stretch])
            for term_out, values in zip(out, terms, strict=True):
                term_out[timeline.output_positions(stretch)] = values

    def _seen(self, coded: CodedKey, carry: Floats | None, walk: Walk) -> Iterator[tuple[slice, list[Sums]]]:
        """What `_scan` gives, faded to each row's time. A `HistoryEncoder` needs that only for its "sum"."""
        is_history_encoder = bool(self._blueprint.values)
        if not is_history_encoder:
            yield from self._scan(coded, carry, walk)
            return
        eras, inverse_factors = walk.ages
        summed = [channel for kind, channel in self._blueprint.layout.outputs if kind == "sum" and len(eras)]
        for stretch, seen in self._scan(coded, carry, walk._replace(ages=AGELESS, tells_eras=True)):
            for channel in summed:
                column = channel % eras.shape[1]
                row_time = Growth(eras[stretch, column], 1 / inverse_factors[stretch, column])
                seen[channel] = seen[channel].faded_to(row_time)
            yield stretch, seen

    def _scan(self, coded: CodedKey, carry: Floats | None, walk: Walk) -> Iterator[tuple[slice, list[Sums]]]:
        """Stretches of a walk's rows, each with the sums that its rows see in each channel."""
        code_count = len(coded.index) + 1  # the last is for foreign categories
        return self._blueprint.aggregate.scan(walk, code_count, carry)

    def _walk_of(self, coded: CodedKey) -> Walk:
        timeline = self._timeline
        row_codes, label_codes = timeline.arrange(coded.codes, list(map(coded.codes_of, timeline.foreign)))
        return Walk(row_codes, timeline.labels.coded(label_codes), timeline.visible, timeline.ages)
