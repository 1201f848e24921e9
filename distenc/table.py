"""A key's fitted state as a pandas frame, for people to read."""

from __future__ import annotations

import numpy as np
import pandas as pd
import pyarrow as pa

from distenc.model import Model

_NULLABLE = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype(), pa.bool_(): pd.BooleanDtype()}


def fitted_table(model: Model, position: int) -> pd.DataFrame:
    key, fitted = model.recipe.keys[position], model.fitted[position]
    statistics, values = model.fitting.scored(model.fitting.rule(fitted), model.table_in_memory(position))
    columns = {
        # NumPy's integers hold no null, and floats would round them.
        name: member.to_pandas(types_mapper=_NULLABLE.get if member.null_count else None)
        for name, member in zip(key, statistics.categories, strict=True)
    }
    figures = {
        "count": statistics.counts.astype(np.int64),
        "sum": statistics.totals,
        model.recipe.outputs[position]: values.astype(model.recipe.dtype),
    }
    for name, figure in figures.items():
        while name in columns:  # a key's column may be called "count"
            name += "_"
        columns[name] = figure
    return pd.DataFrame(columns).sort_values(list(key), ignore_index=True)
