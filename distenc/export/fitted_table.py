"""A key's fitted state as a pandas frame, for people to read."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from distenc.model.model import Model
from distenc.spec.histories import OWN_ROW_KINDS
from distenc.spec.keys import Binned, Member, title_of

_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype(), pa.bool_(): pd.BooleanDtype()}


def fitted_table(model: Model, position: int) -> pd.DataFrame:
    """The categories of the key at a position, sorted, with their sums and their outputs."""
    recipe = model.recipe
    layout = recipe.layout
    key = recipe.keys[position]
    scoring = model.scoring(position)
    statistics, terms = scoring.scored(model.statistics_in_memory(position))
    sums = scoring.faded(statistics.channels)

    columns: dict[str, Any] = {}

    def add(name: str, values: Any) -> None:
        while name in columns:  # a key's column may be called "count"
            name += "_"
        columns[name] = values

    for member, categories in zip(key, statistics.categories, strict=True):
        add(title_of(member), _for_pandas(member, categories))
    for channels in layout.channels_by_target:
        tag = layout.tag(channels[0], by_class=False)
        if not recipe.targets:  # its outputs say all the rest
            add("count", statistics.largest_counts.astype(np.int64))
            continue
        add(f"count{tag}", sums[channels[0]].count.astype(np.int64))
        if recipe.weighs_labels:
            for channel in channels[: len(layout.half_lives)]:
                add(f"weight{tag}{layout.half_life_tag(channel)}", sums[channel].weight)
        for channel in channels:
            add(f"sum{layout.tag(channel, by_class=True)}{layout.half_life_tag(channel)}", sums[channel].total)
    if recipe.parent_positions[position] is None:  # a child's values depend on each row's parent
        for name, output in zip(recipe.outputs_of(key), layout.outputs, strict=True):
            if output.kind not in OWN_ROW_KINDS:
                add(name, terms[:, layout.terms[position].index(output)].astype(recipe.dtype))
    return pd.DataFrame(columns).sort_values(list(columns)[: len(key)], ignore_index=True)


def _for_pandas(member: Member, categories: pa.Array) -> Any:
    """A member's categories as a pandas column. Bins become intervals."""
    if isinstance(member, Binned):
        ranges = pd.IntervalIndex.from_breaks([-np.inf, *member.edges, np.inf], closed="left")
        return pd.Categorical.from_codes(categories.cast(pa.int64()).fill_null(-1).to_numpy(), ranges, ordered=True)
    # NumPy's integers hold no null, and floats would round them.
    return categories.to_pandas(types_mapper=_NULLABLE.get if categories.null_count else None)
