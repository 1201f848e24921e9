"""Where rows are to move if a frame's partitions overlap in the order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc.blocks.partitioned.survey import Extent, concatenated
from distenc.rows.order import by_period, order_values, sortable
from distenc.rows.rows import Rows
from distenc.spec.schemes import Scheme


@dataclass(frozen=True)
class Boundaries:
    """Where each new partition but the first begins: at an order value and, among its rows, at an old partition.

    That spreads a heavy order value over several partitions, in the same way at every read.
    """

    scheme: Scheme
    values: pa.Table
    old_partitions: NDArray[np.int64]

    @classmethod
    def of(cls, findings: Sequence[Extent], scheme: Scheme) -> Boundaries:
        """The boundaries of as many partitions as there are now, which have about equal numbers of rows."""
        samples = {number: finding.sample for number, finding in enumerate(findings) if finding.sample is not None}
        sample_sizes = [len(sample) for sample in samples.values()]
        values = by_period(concatenated(list(samples.values())), scheme)
        partitions = np.repeat(list(samples), sample_sizes)
        rows_per_value = [findings[number].size / len(sample) for number, sample in samples.items()]

        sequence = np.lexsort((partitions, sortable(values)))
        rows_passed = np.cumsum(np.repeat(rows_per_value, sample_sizes)[sequence])
        even_steps = rows_passed[-1] * np.arange(1, len(findings)) / len(findings)
        chosen = sequence[np.searchsorted(rows_passed, even_steps, "right")]
        return cls(scheme, values.take(chosen), partitions[chosen])

    def destinations(self, rows: Rows, partition: int) -> NDArray[np.int64]:
        """The new partition of each row of an old one: the number of boundaries that it has reached."""
        if not rows.size:
            return np.empty(0, np.int64)
        numbers = sortable(concatenated([self.values, by_period(order_values(rows, self.scheme), self.scheme)]))
        boundaries, row_numbers = np.split(numbers, [len(self.values)])
        is_reached_by_a_tie = self.old_partitions <= partition
        reached = np.searchsorted(boundaries[is_reached_by_a_tie], row_numbers, "right")
        return reached + np.searchsorted(boundaries[~is_reached_by_a_tie], row_numbers, "left")
