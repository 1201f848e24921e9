"""The blueprint: all that a task is told of a job. A recipe compiles it, and no task sees that recipe."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from distenc.spec.keys import FOLDS, CellKey, Key, Member
from distenc.spec.layout import Layout, Term
from distenc.spec.targets import Target
from distenc.spec.timing import Ticks, Timing, growth
from distenc.spec.visibility import ALL_ROWS, Earlier, Visibility
from distenc.stats.aggregates import Aggregate, Moments
from distenc.stats.labels import Labels


@dataclass(frozen=True, kw_only=True)
class Blueprint:
    """What to read, what to add up, who sees whom, and what to write."""

    keys: Sequence[Key]
    #: The members of all keys, each once.
    members: Sequence[Member]
    #: The columns of those members, and all that fitting reads.
    key_columns: Sequence[str]
    inputs: Sequence[str]
    #: Each target, with the numbers of its channels. Without any, the labels are `values`, or else all 1.
    targets_with_channels: Sequence[tuple[Target, range]]
    #: The columns of numbers that a history describes.
    values: Sequence[str]
    #: Whether a label must be 0 or 1.
    needs_two_classes: bool
    #: The column of the labels' weights, if there is one.
    weight: str | None
    #: The policy for a row with a missing value in a key.
    missing: str

    #: How a category's labels are added up, and how all labels together are.
    aggregate: Aggregate
    total_moments: Moments
    visibility: Visibility

    layout: Layout
    #: The terms of a training row's baseline that come from only the rows that it may see.
    visible_terms: Sequence[Term]
    #: What stands for a visible prior where a row sees no label. None for null.
    prior_fallback: float | None
    #: The names of the output columns, and their type.
    outputs: Sequence[str]
    dtype: str

    #: Whether the job gives its rows training values, besides making the model.
    encodes: bool = True
    #: Whether it also makes the model of its rows alone, without their history.
    keeps_batch: bool = False
    #: At scoring, the type that the order column had at the fit. It is null if that is not known.
    fitted_time_type: pa.DataType = field(default_factory=pa.null)

    @property
    def timing(self) -> Timing:
        return self.visibility.timing

    @property
    def channel_count(self) -> int:
        return len(self.layout.channels)

    @property
    def scored_columns(self) -> list[str]:
        """The columns that scoring reads."""
        own_time = self.visibility.columns if self.layout.reads_own_time else ()
        return list(dict.fromkeys([*self.key_columns, *self.layout.own_values, *own_time]))

    def weighted(self, labels: Labels, times: Ticks) -> Labels:
        """The labels of rows at these times, with the weights that any half-life gives them."""
        half_lives = self.layout.weighing_half_lives
        return labels.grown(growth(times, half_lives)) if any(half_lives) else labels

    @property
    def scans(self) -> bool:
        """Whether rows are walked in order. Otherwise all rows of a cell have the same training values."""
        return self.encodes and isinstance(self.visibility, Earlier)

    @property
    def cuts_blocks(self) -> bool:
        """Whether that order is one of columns, which pieces may overlap or tie in."""
        return self.scans and bool(self.visibility.columns)

    @property
    def needs_extents(self) -> bool:
        """Whether labels can be added up only once it is known where all rows lie: for the blocks, or for the clock."""
        return self.cuts_blocks or self.timing.delays

    @property
    def order_columns(self) -> tuple[str, ...]:
        """The columns of the order or the folds, and any that says when a label is known."""
        return self.visibility.columns + self.timing.columns

    @property
    def has_folds(self) -> bool:
        """Whether each row needs its fold."""
        return self.encodes and self.visibility.cell_key(ALL_ROWS) == FOLDS

    @property
    def overrides_missing(self) -> bool:
        """Whether a training row with a missing value gets something other than its category's value."""
        return self.missing in ("prior", "null")

    @cached_property
    def tallied_keys(self) -> list[CellKey]:
        """The keys by which labels are added up: one for each of `keys`, and then any that the baseline needs."""
        if not self.encodes:
            return list(self.keys)
        has_own_baselines = self.has_folds or (self.scans and bool(self.visible_terms))
        return list(map(self.visibility.cell_key, [*self.keys, ALL_ROWS] if has_own_baselines else self.keys))

    @cached_property
    def carried_keys(self) -> Sequence[CellKey]:
        """The first of the `tallied_keys`, whose cells need their carries. The driver gives each fold its baseline."""
        if not self.encodes:
            return []
        return self.tallied_keys if self.scans else self.tallied_keys[: len(self.keys)]

    def key_at(self, position: int) -> CellKey:
        """One of the `tallied_keys` or, after those, a key under which a batch is added up once more by itself."""
        tallied = self.tallied_keys
        return tallied[position] if position < len(tallied) else self.keys[position - len(tallied)]

    @property
    def waiting_key(self) -> Key:
        """What error messages call the columns of the table of waiting labels."""
        order = self.visibility.columns
        return (*self.members, *order, *(self.timing.columns or order))
