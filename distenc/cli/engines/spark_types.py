"""`datafiles.conversions` for a frame of Spark's own reader."""

from __future__ import annotations

from collections.abc import Mapping

import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from distenc.backends.spark.columns import Columns
from distenc.backends.spark.expressions import column
from distenc.cli.needs import Needs
from distenc.datafiles import conversions
from distenc.stats.category_types import FLOAT_BITS, TEXT


def retyped(frame: DataFrame, declared: Mapping[str, str], needs: Needs) -> DataFrame:
    """A frame with its columns in the types that are declared, or that the job's model has for dates."""
    model = needs.model
    columns = Columns(frame)
    names = [name for name in frame.columns if name in declared or (name in needs.names and needs.fitted_type(name))]
    schema = pa.schema((name, columns.type_of(name)) for name in names)
    types = (conversions.as_fitted(schema, (), model) if model else {}) | conversions.as_declared(schema, declared)
    converted = {name: _converted(name, schema.field(name).type, type_) for name, type_ in types.items()}
    return frame.withColumns(converted) if converted else frame


def spark_type(type_: pa.DataType) -> T.DataType:
    """Spark's type for one of Arrow's."""
    return T.DecimalType(20, 0) if type_ == pa.uint64() else from_arrow_type(type_, prefer_timestamp_ntz=True)


def _converted(name: str, stored: pa.DataType, wanted: pa.DataType) -> Column:
    """A column in another type. It raises, as it is computed, for a value that would be lost."""
    original = values = column(name)
    if pa.types.is_floating(stored):
        original = values = F.when(~F.isnan(values), values)
        if wanted == TEXT or pa.types.is_temporal(wanted):
            is_exact = F.abs(values) < 2.0 ** FLOAT_BITS[stored]
            digits = F.when(is_exact, values.cast("long").cast("string"))
            values = F.when(values == F.rint(values), digits).otherwise(values.cast("string"))
    goes_by_text = stored == TEXT or (pa.types.is_temporal(wanted) and not pa.types.is_temporal(stored))
    if goes_by_text and pa.types.is_temporal(wanted):
        values = values.cast("string")
        for pattern, iso in conversions.DIGITS_AS_ISO.items():
            values = F.regexp_replace(values, pattern, iso.replace("\\", "$"))
    cast = values.cast(spark_type(wanted))
    is_kept = cast.isNotNull() if goes_by_text or wanted == TEXT else cast.cast(spark_type(stored)) == original
    refusal = F.raise_error(F.lit(conversions.unconvertible(name, stored, wanted)))
    return F.when(original.isNull() | is_kept, cast).otherwise(refusal)
