"""Whether a job on Spark can leave its Parquet to `Files`, and still give what Spark's own reader and writer would."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
from pyspark.sql import SparkSession

from distenc import options
from distenc.backends.files.engines import Engine as TaskEngine
from distenc.backends.spark.session import setting
from distenc.cli.needs import Needs
from distenc.cli.settings import VERSION_OPTION, Settings
from distenc.datafiles.footers import SPARK_SCHEMA, Footer, PinnedFile
from distenc.datafiles.pieces import ParquetInput
from distenc.stats.category_types import NAIVE, ZONED, kind_of
from distenc.stats.foreign_types import is_foreign
from distenc.storage.places import Place

#: The settings that change what Spark reads from Parquet or writes to it, with their defaults.
_DEFAULTS = {
    "spark.sql.parquet.binaryAsString": "false",
    "spark.sql.parquet.int96TimestampConversion": "false",
    "spark.sql.parquet.inferTimestampNTZ.enabled": "true",
    "spark.sql.parquet.writeLegacyFormat": "false",
    "spark.sql.parquet.compression.codec": "snappy",
    "spark.sql.files.maxRecordsPerFile": "0",
}
#: Spark and Arrow write the same folder names for these kinds of value.
_FOLDER_KINDS = ("text", "integers", "dates", "booleans")
#: A task holds a whole row group, where Spark's reader holds a few rows.
_MOST_ROWS_IN_GROUP = 4_000_000


class Obstacle(Exception):
    """Why a job must use Spark's own reader."""


def check_job(session: SparkSession, settings: Settings, needs: Needs, *, is_delta: bool) -> None:
    """Raise an `Obstacle` if a flag or a setting asks for something that only Spark does."""
    if settings.where or settings.read_option.keys() - ({VERSION_OPTION} if is_delta else set()):
        raise Obstacle("--where and --read-option are Spark's to apply")
    if options.current().spark_plan != "auto":
        raise Obstacle("--spark-plan chooses a plan for Spark's frames")
    if needs.output_format not in (None, "parquet", "csv"):
        raise Obstacle(f"only Spark writes {needs.output_format}")
    for name, default in _DEFAULTS.items():
        if (setting(session, name) or default).lower() != default:
            raise Obstacle(f"the session sets {name}")


def in_spark_types(parquet: ParquetInput, partition_by: Sequence[str]) -> ParquetInput:
    """An input with the types that Spark would give its columns. It raises an `Obstacle` if Arrow cannot."""
    for footer in parquet.footers:
        _check_file(footer, parquet.schema)
    schema = pa.schema((field.name, _spark_type(field)) for field in parquet.schema)
    for field in schema:
        if field.name in partition_by and kind_of(field.type) not in _FOLDER_KINDS:
            raise Obstacle(f"Spark has its own folder names for the {kind_of(field.type)} of {field.name!r}")
    return replace(parquet, schema=schema)


def check_reach(engine: TaskEngine, file: PinnedFile, others: Sequence[Place]) -> None:
    """Raise an `Obstacle` unless an executor's Python finds the same input file, and can look at the other places."""
    try:
        engine.runner.collect(_look_at, [file], [tuple(others)])
    except Exception as error:  # each store, and a missing package for it, raises its own
        cause = str(error).strip().splitlines()[-1][:200]
        raise Obstacle(f"the executors' Python cannot reach the files ({cause})") from error


def _look_at(file: PinnedFile, others: Sequence[Place]) -> None:
    file.check_unchanged()
    for place in others:
        place.exists()


def _check_file(footer: Footer, schema: pa.Schema) -> None:
    url = footer.file.place.url
    if footer.has_old_calendar:
        raise Obstacle(f"{url!r} has Spark's old calendar")
    if max(footer.sizes, default=0) > _MOST_ROWS_IN_GROUP:
        raise Obstacle(f"{url!r} has a row group of over {_MOST_ROWS_IN_GROUP:,} rows")
    for field in json.loads(footer.metadata.get(SPARK_SCHEMA, "{}")).get("fields", ()):
        described = json.dumps(field["type"])
        if field.get("metadata") or any(word in described for word in ('"udt"', "interval", "variant", "char(")):
            raise Obstacle(f"column {field['name']!r} has a type or metadata that only Spark keeps")
    for field in footer.schema:
        if field.type.num_fields and field.name in footer.filled and field.type != schema.field(field.name).type:
            raise Obstacle(f"the files differ within the nested column {field.name!r}")


def _spark_type(field: pa.Field) -> pa.DataType:
    type_ = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if type_ == pa.null() or (kind_of(type_) == "text" and not is_foreign(type_)):
        return pa.string()
    if type_ == pa.large_binary():
        return pa.binary()
    if pa.types.is_timestamp(type_) and type_.unit != "ns":
        return ZONED if type_.tz else NAIVE
    if not _is_the_same_in_spark(type_):
        raise Obstacle(f"Spark has its own way with the {type_} of column {field.name!r}")
    return type_


def _is_the_same_in_spark(type_: pa.DataType) -> bool:
    if pa.types.is_list(type_) or pa.types.is_map(type_) or pa.types.is_struct(type_):
        return all(_is_the_same_in_spark(type_.field(position).type) for position in range(type_.num_fields))
    plain = (pa.string(), pa.binary(), pa.bool_(), pa.float32(), pa.float64(), pa.date32())
    return type_ in plain or pa.types.is_signed_integer(type_) or pa.types.is_decimal128(type_)
