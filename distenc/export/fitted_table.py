"""A key's fitted state as a pandas frame, for people to read."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from distenc.model.model import Model
from distenc.spec import keys as bins
from distenc.spec.keys import Binned, Member
from distenc.stats.statistics import channels_of

_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype(), pa.bool_(): pd.BooleanDtype()}


def fitted_table(model: Model, position: int) -> pd.DataFrame:
    recipe, key = model.recipe, model.recipe.keys[position]
    statistics, values = model.scoring(position).scored(model.table_in_memory(position))
    named = list(zip(map(bins.title, key), map(_categories, key, statistics.categories), strict=True))
    layout, seen = recipe.layout, model.scoring(position).faded(channels_of(statistics.sums))
    for own in layout.by_target:
        tag = layout.tag(own[0], by_class=False)
        named.append((f"count{tag}", seen[own[0]].count.astype(np.int64)))
        named += [(f"weight{tag}", seen[own[0]].weight)] * (recipe.weight is not None or recipe.timing.fades)
        named += [(f"sum{layout.tag(channel, by_class=True)}", seen[channel].total) for channel in own]
    if recipe.parents[position] is None:  # a child's values depend on each row's parent
        outputs = (values[:, layout.terms[position].index(term)].astype(recipe.dtype) for term in layout.outputs)
        named += zip(recipe.outputs_of(key), outputs, strict=True)
    columns: dict[str, Any] = {}
    for name, column in named:
        while name in columns:  # a key's column may be called "count"
            name += "_"
        columns[name] = column
    return pd.DataFrame(columns).sort_values(list(columns)[: len(key)], ignore_index=True)


def _categories(member: Member, categories: pa.Array) -> Any:
    if isinstance(member, Binned):
        ranges = pd.IntervalIndex.from_breaks([-np.inf, *member.edges, np.inf], closed="left")
        return pd.Categorical.from_codes(categories.cast(pa.int64()).fill_null(-1).to_numpy(), ranges, ordered=True)
    # NumPy's integers hold no null, and floats would round them.
    return categories.to_pandas(types_mapper=_NULLABLE.get if categories.null_count else None)
