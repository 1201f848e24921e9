"""Aggregates: what is kept of a category's labels, and how two such sums become one.

Sums are arrays by category, channel and field. All code that moves, merges or scans them asks their aggregate, so a
new one needs a class here and its kernels, and nothing of any engine.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from distenc import kernels
from distenc.kernels.arrays import Codes, Floats
from distenc.kernels.pooling import FIELDS, Ages
from distenc.stats.formulas import Sums

#: Formulas are worked out for this number of rows at a time, so that their temporary arrays stay in the cache.
#: With a power of two, those would all compete for the same lines of it.
ROWS_AT_A_TIME = 64_000
#: Several channels share the cache. With fewer rows than this, threads would mostly wait for the GIL.
_FEWEST_ROWS_AT_A_TIME = 20_000


class CodedLabels(NamedTuple):
    """Labels, each with the code of its category."""

    codes: Codes
    #: By label and channel, with NaN where there is none.
    values: Floats
    #: By label and half-life. It has no rows if every label weighs 1.
    weights: Floats
    #: By label and half-life, the era of its weight. It has no rows unless the labels fade.
    eras: Floats


class Walk(NamedTuple):
    """One key's rows from earliest to latest, and its labels in the sequence in which they arrive."""

    row_codes: Codes
    labels: CodedLabels
    #: For each row, how many of the labels it may see.
    visible: NDArray[np.int64]
    #: For each row, what makes the labels fade to its time.
    ages: Ages
    #: Whether the rows need the eras of their sums, which then must not fade.
    tells_eras: bool = False
    #: If it is given, it gets the sums of all labels by code once the last row is passed. That saves an `add_up`.
    take_totals: Callable[[Floats], None] | None = None


class Aggregate(Protocol):
    """A way to sum labels up. Zeros stand for no label, and merging gives the same in any grouping."""

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of what it keeps for a category and channel. The first is "count", the number of labels."""

    def add_up(self, labels: CodedLabels, size: int) -> Floats:
        """The sums of each of `size` codes."""

    def merge(self, codes: Codes, parts: Floats, into: Floats) -> None:
        """Merge each row of `parts` into the sums of its code."""

    def others(self, codes: Codes, parts: Floats, size: int) -> Floats:
        """For each row of `parts`, the merge of the other rows that have its code."""

    def earlier_blocks(
        self, codes: Codes, blocks: NDArray[np.int64], parts: Floats, size: int
    ) -> tuple[Floats, Floats]:
        """For each row of `parts`, which are sorted by block, its code's sums in earlier blocks. Then each total."""

    def scan(self, walk: Walk, size: int, carry: Floats | None) -> Iterator[tuple[slice, list[Sums]]]:
        """Stretches of a walk's rows, each with what its rows see. The first codes start from any `carry`."""

    def channels(self, sums: Floats) -> list[Sums]:
        """Some sums as the formulas read them: one `Sums` for each channel."""


@dataclass(frozen=True)
class Moments:
    """The count, the sum and, as far as they are needed, the weight, squares and era. See `kernels.pooling`."""

    fields: tuple[str, ...]
    #: Whether the field for squares is filled in. It may be there only to precede the era.
    needs_squares: bool = field(default=True, compare=False)

    @classmethod
    def first(cls, count: int, *, needs_squares: bool = True) -> Moments:
        """The moments that have this number of fields."""
        return cls(FIELDS[:count], needs_squares)

    def add_up(self, labels: CodedLabels, size: int) -> Floats:
        return kernels.sum_labels(labels, len(self.fields), size, squares=self.needs_squares)

    def merge(self, codes: Codes, parts: Floats, into: Floats) -> None:
        kernels.add_sums(codes, parts, into)

    def others(self, codes: Codes, parts: Floats, size: int) -> Floats:
        return kernels.sum_others(codes, parts, size)

    def earlier_blocks(
        self, codes: Codes, blocks: NDArray[np.int64], parts: Floats, size: int
    ) -> tuple[Floats, Floats]:
        return kernels.sum_earlier_blocks(codes, blocks, parts, size)

    def scan(self, walk: Walk, size: int, carry: Floats | None) -> Iterator[tuple[slice, list[Sums]]]:
        channel_count = walk.labels.values.shape[1]
        running = kernels.new_running(size, channel_count, len(self.fields))
        if carry is not None:
            kernels.start_from(carry, running)
        reported = self.fields if walk.tells_eras else self._reported_fields
        step = max(ROWS_AT_A_TIME // channel_count, _FEWEST_ROWS_AT_A_TIME)
        for start in range(0, len(walk.row_codes), step):
            stop = min(start + step, len(walk.row_codes))
            seen = np.empty((channel_count, len(reported), stop - start))
            kernels.scan(walk.labels, walk.row_codes, walk.visible, walk.ages, start, running, seen, self._has_squares)
            yield slice(start, stop), list(map(Sums.of, seen))
        if walk.take_totals:
            passed = walk.visible[-1] if len(walk.visible) else 0
            rest = CodedLabels._make(by_label[passed:] for by_label in walk.labels)
            walk.take_totals(kernels.add_to_running(rest, len(self.fields), running, squares=self.needs_squares))

    def channels(self, sums: Floats) -> list[Sums]:
        return [Sums.of(fields) for fields in sums.transpose(1, 2, 0)]

    @property
    def _has_squares(self) -> bool:
        return self.needs_squares and "squares" in self.fields

    @property
    def _reported_fields(self) -> list[str]:
        """The fields that a scan tells each row. Its sums have faded to its own time, and need no era."""
        return [name for name in self.fields if name != "era" and (self.needs_squares or name != "squares")]


def aggregate_with(fields: Sequence[str]) -> Aggregate:
    """The aggregate of stored sums, by the names of their fields."""
    if tuple(fields) != FIELDS[: len(fields)]:
        raise ValueError(f"no aggregate has the fields {list(fields)}")
    return Moments(tuple(fields))
