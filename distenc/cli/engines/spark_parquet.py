"""Parquet input through Spark's own reader, with the columns and types that the other engines give it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from distenc.backends.spark.expressions import column
from distenc.backends.spark.files import escaped_url, spark_url
from distenc.cli.engines.spark_types import spark_type
from distenc.cli.needs import Needs
from distenc.datafiles import footers
from distenc.datafiles.common_schema import common_schema
from distenc.datafiles.folder_names import NULL_FOLDER
from distenc.datafiles.footers import Footer
from distenc.datafiles.sources import Source
from distenc.errors import DistencError, InvalidValueError
from distenc.storage.places import Place

#: What Spark's errors say when it meets a type that it does not have, and when files disagree on one.
_UNKNOWN_TYPE = ("PARQUET_TYPE_", "Illegal Parquet type", "Parquet type not")
_CONFLICT = ("CANNOT_MERGE", "Failed merging schema")
#: What they say of a file that is no Parquet.
_UNREADABLE = ("CANNOT_READ_FILE_FOOTER", "is not a Parquet file")


@dataclass(frozen=True)
class ParquetReader:
    """Makes a Spark frame of one job's Parquet files."""

    session: SparkSession
    source: Source
    root: Place
    needs: Needs
    #: The user's options for the reader.
    options: dict[str, str]
    #: The columns that folder names hold, with a row for each file: as text, and in their types.
    folder_text: pa.Table
    folder_values: pa.Table

    def read(self) -> DataFrame:
        self._check_no_file_is_empty()
        try:
            frame = self._read_file_columns()
        except Exception as error:  # Spark 3.5 lets some of Java's through as they are
            if _says(error, _UNKNOWN_TYPE):
                raise InvalidValueError(self._unknown_type_message()) from error
            if _says(error, _CONFLICT):
                raise InvalidValueError(self._conflict_message()) from error
            if _says(error, _UNREADABLE):
                footers.read_all(self.source.files)  # raises an error that names the file and its fault
            raise
        for name in self._folder_names:
            frame = frame.withColumn(name, self._folder_column(name, frame))
        return frame

    def _check_no_file_is_empty(self) -> None:
        """Spark would pass over a file of zero bytes, which is what a failed copy leaves."""
        sizes = self.root.fs.sizes([file.path for file in self.source.files])
        if 0 in sizes:
            raise footers.empty_file(self.source.files[sizes.index(0)])

    def _read_file_columns(self) -> DataFrame:
        """The files' own columns. The driver reads every footer only if some file seems to have guessed a type."""
        first = self._first_footer
        if first is None or not first.blank:
            try:
                return self._read(self.source.files)
            except Exception as error:
                if not _says(error, _CONFLICT):
                    raise
        return self._read_without_guessed_types(footers.read_all(self.source.files))

    def _read_without_guessed_types(self, all_footers: Sequence[Footer]) -> DataFrame:
        """The frame of files of which some have blank columns. Spark believes their types, so those are read apart."""
        schema = common_schema(all_footers, self.needs.type_of_blank)
        groups: defaultdict[frozenset[pa.Field], list[Place]] = defaultdict(list)
        for footer in all_footers:
            blank = map(footer.schema.field, footer.blank)
            guessed = (field for field in blank if field.type == pa.null() or field != schema.field(field.name))
            groups[frozenset(guessed)].append(footer.file.place)
        if list(groups) == [frozenset()]:
            return self._read(self.source.files)
        parts = [self._read(group).drop(*(field.name for field in guessed)) for guessed, group in groups.items()]
        frame = reduce(lambda first, second: first.unionByName(second, allowMissingColumns=True), parts)
        in_files = [
            column(field.name) if field.name in frame.columns else _nulls(field.type).alias(field.name)
            for field in schema
        ]
        return frame.select(*in_files, *(column(name) for name in frame.columns if name not in schema.names))

    def _read(self, places: Sequence[Place]) -> DataFrame:
        """Some of the files. Spark would take zip=007 for the number 7, so folders' columns are text."""
        options = {"mergeSchema": "true", "ignoreMissingFiles": "false", "ignoreCorruptFiles": "false", **self.options}
        options |= self._for_subfolders()
        if self.root not in places:
            options["basePath"] = spark_url(self.root)
        paths = list(map(escaped_url, places))
        as_text = self._folder_names
        inferred = self.session.read.options(**options).parquet(*paths).schema
        fields = [T.StructField(field.name, T.StringType()) if field.name in as_text else field for field in inferred]
        return self.session.read.options(**options).schema(T.StructType(fields)).parquet(*paths)

    def _for_subfolders(self) -> dict[str, str]:
        """The options with which Spark reads all files. It would pass over those outside one pattern of NAME=VALUE."""
        folders = {tuple(file.path.removeprefix(self.root.path).split("/")[1:-1]) for file in self.source.files}
        if without_value := [name for names in folders for name in names if name.endswith("=")]:
            raise InvalidValueError(
                f"Spark cannot read a folder without a value, such as {without_value[0]!r}. Rename it to "
                f"{without_value[0]}{NULL_FOLDER}, or use another engine."
            )
        patterns = {tuple(name.partition("=")[0] if "=" in name else None for name in names) for names in folders}
        if not any(map(any, patterns)):
            return {"recursiveFileLookup": "true"} if any(patterns) else {}
        if len(patterns) > 1 or not all(*patterns):
            raise InvalidValueError(
                f"Spark needs all files of {self.root.url!r} under the same NAME=VALUE folders, and no others. "
                "Move the rest, or use another engine."
            )
        return {}

    @cached_property
    def _first_footer(self) -> Footer | None:
        """The first file's footer. None if only Spark can read it, as with an encrypted file."""
        try:
            return footers.read(self.source.files[0])
        except (DistencError, OSError, pa.ArrowException):
            return None

    @cached_property
    def _folder_names(self) -> list[str]:
        """The columns that only folder names hold."""
        first = self._first_footer
        return [name for name in self.folder_text.column_names if not (first and name in first.schema.names)]

    def _folder_column(self, name: str, frame: DataFrame) -> Column:
        """A column from folder names, in its type. Spark does not know those that are above the input."""
        typed = self.folder_values[name]
        pairs = dict(zip(self.folder_text[name].to_pylist(), typed.cast(pa.string()).to_pylist(), strict=True))
        written = column(name) if name in frame.columns else F.lit(next(iter(pairs)))
        if list(pairs) != list(pairs.values()):
            entries = (F.lit(item).cast("string") for pair in pairs.items() if pair[0] is not None for item in pair)
            written = F.create_map(*entries)[written]
        return written.cast(spark_type(typed.type))

    def _unknown_type_message(self) -> str:
        fields = (field for footer in footers.read_all(self.source.files) for field in footer.schema)
        suspect = next((field for field in fields if _is_foreign_to_spark(field.type)), None)
        what = f"Column {suspect.name!r} holds {suspect.type}" if suspect else "A column has a type"
        return (
            f"{what}, which this Spark cannot read from Parquet. Pass --engine dask or --engine pandas, or write the "
            "files again without it. In pandas, to_parquet(coerce_timestamps='us') does that for nanoseconds."
        )

    def _conflict_message(self) -> str:
        types: defaultdict[str, dict[str, None]] = defaultdict(dict)
        for footer in footers.read_all(self.source.files):
            for field in footer.schema:
                if field.name not in footer.blank:
                    types[field.name][str(field.type)] = None
        differing = [f"{name!r} is {' and '.join(seen)}" for name, seen in types.items() if len(seen) > 1]
        return (
            f"Spark cannot read files that differ in a column's type: {'; '.join(differing)}. Pass --engine dask or "
            "--engine pandas, which take the wider type, or write the files again with one."
        )


def _says(error: Exception, phrases: Sequence[str]) -> bool:
    return any(phrase in str(error) for phrase in phrases)


def _is_foreign_to_spark(type_: pa.DataType) -> bool:
    if pa.types.is_timestamp(type_):
        return bool(type_.unit == "ns")
    nested = (type_.field(position).type for position in range(type_.num_fields))
    return pa.types.is_time(type_) or pa.types.is_float16(type_) or any(map(_is_foreign_to_spark, nested))


def _nulls(type_: pa.DataType) -> Column:
    return F.lit(None).cast(spark_type(type_))
