"""Scoring from matrix to matrix, without a frame of results in between."""

from __future__ import annotations

from typing import Any

import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from distenc.backends.memory.pandas_columns import rows_of
from distenc.model.model import Model
from distenc.routes.matrices import TileLookups
from distenc.rows.lookup import look_up

__all__ = ["TileLookups", "scores"]


def scores(model: Model, frame: pd.DataFrame) -> NDArray[Any]:
    """What `transform` would add to a frame, by row and output."""
    return look_up(rows_of(frame, pa.cpu_count()), model.recipe.blueprint, model.lookups).T
