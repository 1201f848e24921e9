"""Writing a Spark frame to an output."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from distenc.backends.spark.expressions import column
from distenc.backends.spark.files import escaped_url, spark_url
from distenc.datafiles import table_formats
from distenc.datafiles.folder_names import NULL_FOLDER, unfit_for_folder
from distenc.datafiles.listing import data_files
from distenc.datafiles.writers import Writer
from distenc.storage.places import Place


@dataclass(frozen=True)
class SparkWriter(Writer):
    """Writes a Spark frame with Spark's own writer."""

    frame: DataFrame

    @property
    def columns(self) -> list[str]:
        return self.frame.columns

    def some_values(self, name: str) -> list[str | None]:
        return [value for (value,) in self.frame.select(column(name).cast("string")).distinct().take(2)]

    def without(self, names: Collection[str]) -> Writer:
        return replace(self, frame=self.frame.drop(*names)) if names else self

    def check_folder_names(self, partition_by: Sequence[str]) -> None:
        for name in partition_by:
            if isinstance(self.frame.schema[name].dataType, T.StringType | T.BinaryType):
                text = column(name).cast("string")
                if unfit := self.frame.select(text).where(text.isin("", NULL_FOLDER)).first():
                    raise unfit_for_folder(name, unfit[0])

    def write(self, folder: Place, format_: str, partition_by: Sequence[str]) -> None:
        """Write the frame. A column without a type becomes text, since most formats have no place for it."""
        frame = self.frame
        untyped = [field.name for field in frame.schema if isinstance(field.dataType, T.NullType)]
        if untyped:
            frame = frame.withColumns({name: column(name).cast("string") for name in untyped})
        frame.write.save(spark_url(folder), format_, partitionBy=list(partition_by) or None)

    def count_written(self, folder: Place, format_: str) -> int | None:
        if format_ == "parquet" or not data_files(folder):
            return super().count_written(folder, format_)
        reader = self.frame.sparkSession.read.format(format_).options(
            ignoreMissingFiles=False, ignoreCorruptFiles=False
        )
        # A table format takes its path as it is, and a file format takes it for a pattern.
        path = spark_url(folder) if table_formats.table_near(folder, []) else escaped_url(folder)
        try:
            return reader.load(path).count()
        except AnalysisException as error:
            if "UNABLE_TO_INFER_SCHEMA" not in str(error):
                raise
            return 0
