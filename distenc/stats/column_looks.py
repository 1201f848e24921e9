"""Which columns of a table in memory look categorical, and which look continuous. The transformers ask that."""

from __future__ import annotations

import numpy as np
import pandas as pd
import pyarrow as pa

from distenc.stats.arrow_columns import as_floats, decoded, is_blank
from distenc.stats.category_types import kind_of

#: Numbers with at most this number of values pass for categories.
_FEW_VALUES = 20
_SAMPLED_ROWS = 10_000
#: Whole numbers are measurements, and not ids, if their ranks correlate this much with the target's. In a small
#: sample, they must also do so by this many standard errors.
_TREND = 0.2
_STANDARD_ERRORS = 4


def is_categorical(column: pa.ChunkedArray) -> bool:
    """Whether a column holds categories. One without any value counts, whatever its type: new rows may have text."""
    if pa.types.is_dictionary(column.type) or kind_of(column.type) in ("text", "booleans"):
        return True
    return is_blank(column)


def looks_continuous(column: pa.ChunkedArray, target: pa.ChunkedArray | None) -> bool:
    """Whether a column holds many numbers, and these have fractions or rise or fall with any target."""
    if pa.types.is_dictionary(column.type) or kind_of(column.type) not in ("integers", "floats", "decimals"):
        return False
    rows = np.arange(0, len(column), max(len(column) // _SAMPLED_ROWS, 1))
    numbers = as_floats(column.take(rows)).to_numpy()
    distinct = np.unique(numbers[np.isfinite(numbers)])
    if len(distinct) <= _FEW_VALUES:
        return False
    if (distinct != np.floor(distinct)).any():
        return True
    if target is None:
        return False
    pairs = pd.DataFrame({"number": numbers, "label": decoded(target).take(rows).to_pandas()}).dropna().rank()
    if pairs["label"].nunique() < 2 or pairs["number"].nunique() < 2:
        return False
    return bool(abs(pairs["number"].corr(pairs["label"])) > max(_TREND, _STANDARD_ERRORS / len(pairs) ** 0.5))
