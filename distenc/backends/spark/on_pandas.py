"""pandas-on-Spark frames. They are encoded as Spark frames, and come back with their index and their types."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from distenc import checks
from distenc.backends.queries import Cutoff
from distenc.backends.spark.backend import SparkBackend
from distenc.backends.spark.writer import SparkWriter
from distenc.datafiles.writers import Writer
from distenc.errors import InvalidTypeError
from distenc.model.sets import ModelSet
from distenc.model.training import Training
from distenc.spec.recipe_sets import RecipeSet


class PandasOnSparkBackend(SparkBackend):
    """A `pyspark.pandas.DataFrame`."""

    def __init__(self, frame: Any, *, in_task: bool = False) -> None:
        if others := [name for name in frame.columns if not isinstance(name, str)]:
            raise InvalidTypeError(f"The frame's column {others[0]!r} needs text as its name. {checks.RENAME_ADVICE}")
        self._original = frame
        self._index_columns = [f"__distenc_index_{level}" for level in range(frame.index.nlevels)]
        # Spark holds only a categorical's codes, and categories are matched by their values.
        by_name = frame.dtypes.items()
        decoded = {name: _values_of(frame[name]) for name, dtype in by_name if isinstance(dtype, pd.CategoricalDtype)}
        plain = frame.assign(**decoded) if decoded else frame
        super().__init__(plain.to_spark(index_col=self._index_columns), in_task=in_task)

    def train(self, recipes: RecipeSet, history: ModelSet | None = None, *, keeps_batch: bool = False) -> Training:
        training = super().train(recipes, history, keeps_batch=keeps_batch)
        return training._replace(encoded=self._as_pandas(training.encoded))

    def score(self, model: ModelSet) -> Any:
        return self._as_pandas(super().score(model))

    def blank_late(self, cutoff: Cutoff, names: Sequence[str]) -> Any:
        return self._as_pandas(super().blank_late(cutoff, names))

    def writer(self) -> Writer:
        """As in pandas, an index that has a name becomes a column."""
        levels = dict(zip(self._index_columns, self._original.index.names, strict=True))
        unnamed = [column for column, name in levels.items() if name is None]
        named = {column: str(name) for column, name in levels.items() if name is not None}
        return SparkWriter(self.frame.drop(*unnamed).withColumnsRenamed(named))

    def _as_pandas(self, encoded: DataFrame) -> Any:
        result = encoded.pandas_api(index_col=self._index_columns)
        result.index.names = self._original.index.names
        types = result.dtypes
        for name, dtype in self._original.dtypes.items():
            if types[name] != dtype:
                result[name] = result[name].astype(dtype)
        return result


def _values_of(categorical: Any) -> Any:
    """A categorical series as a series of its values, with its nulls."""
    values = categorical.dtype.categories
    if isinstance(values, pd.IntervalIndex | pd.PeriodIndex):
        raise InvalidTypeError(
            f"The column {categorical.name!r} has categories of the type {values.dtype}, which Spark lacks. "
            "Make them text with .cat.rename_categories(str)."
        )
    categories = F.lit(values.tolist())
    return categorical.spark.transform(lambda code: F.get(categories, code.cast("int")))  # a null's code is -1


BACKEND = PandasOnSparkBackend
