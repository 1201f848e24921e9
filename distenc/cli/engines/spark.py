"""Spark. Parquet goes through `Files` where that can be, and all else through Spark's own data sources."""

from __future__ import annotations

import logging
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from distenc.cli.engines import Engine, spark_files, spark_types
from distenc.cli.engines.queries import Queries
from distenc.cli.engines.spark_files import Obstacle
from distenc.cli.engines.spark_parquet import ParquetReader
from distenc.cli.engines.spark_queries import SparkQueries
from distenc.cli.engines.spark_session import session_for
from distenc.cli.needs import Needs
from distenc.cli.settings import VERSION_OPTION, Settings
from distenc.datafiles import table_formats
from distenc.datafiles.delta_input import DeltaInput
from distenc.datafiles.folder_names import NULL_FOLDER, unfit_for_folder
from distenc.datafiles.listing import data_files
from distenc.datafiles.sources import Source
from distenc.datafiles.writers import Writer
from distenc.errors import DistencError, InvalidValueError
from distenc.internal import files
from distenc.internal.spark import FilesOnSpark, budget_of, column, escaped_url, spark_url
from distenc.storage.budget import Budget
from distenc.storage.places import Place

_log = logging.getLogger("distenc")


class SparkEngine(Engine):
    """A classic or a Connect session."""

    #: The job's input, once Spark's own reader has made a frame of it.
    _input: DataFrame
    #: Why that reader is used.
    _obstacle: str

    def __init__(self, settings: Settings, session: SparkSession) -> None:
        super().__init__(settings)
        self.session = session

    @property
    def budget(self) -> Budget:
        return budget_of(self.session)

    def read_typed(self, source: Source, needs: Needs) -> Any:
        try:
            return self._files(source, needs)
        except (Obstacle, DistencError, OSError, pa.ArrowException) as obstacle:  # Spark may yet read what Arrow cannot
            level = logging.WARNING if source.files or source.delta else logging.INFO
            self._obstacle = str(obstacle).partition(". ")[0].rstrip(".")
            _log.log(level, "The job uses Spark's own reader, which is slower: %s.", self._obstacle)
        self._input = self._frame(source, needs)
        for condition in self.settings.where:
            self._input = self._input.where(condition)
        self._input = spark_types.retyped(self._input, self.settings.key_types, needs.model)
        return self._input

    def queries(self, frame: Any) -> Queries:
        return super().queries(frame) if isinstance(frame, files.Files) else SparkQueries(frame)

    def writer(self, frame: Any) -> Writer:
        return files.table_of(frame) if isinstance(frame, files.Files) else _FrameWriter(frame, self._input)

    def _files(self, source: Source, needs: Needs) -> files.Files:
        """The input as a `Files` on this session. It raises if the job cannot go that way."""
        if not (source.place and (source.files or source.delta)):
            raise Obstacle("the input is neither Parquet nor Delta")
        spark_files.check_job(self.session, self.settings, needs, is_delta=bool(source.delta))
        budget = self.budget
        if needs.is_fitting and not (budget.has_folder or needs.beside_output):
            raise Obstacle("without --output or --work-dir, the executors share no folder")
        engine = FilesOnSpark(self.session, needs.beside_output.url if needs.beside_output else None)
        parquet = spark_files.in_spark_types(self.parquet_input(source, needs), self.settings.partition_by or ())
        if parquet.footers and not (budget.on_this_machine and source.place.is_local):
            others = [Place.of(path) for path in (self.settings.output, budget.work_dir) if path]
            spark_files.check_reach(engine, parquet.footers[0].file, others)
        return self.as_files(parquet, source.place, needs, engine)

    def _frame(self, source: Source, needs: Needs) -> DataFrame:
        """The input as Spark reads it: Parquet files, a table, or any other data source."""
        shown = self.settings.input
        options = self.settings.read_option
        if source.place and source.files:
            texts = source.folder_texts(needs.folder_columns)
            values = self.typed_folders(needs, texts)
            return ParquetReader(self.session, source, source.place, needs, options, texts, values).read()
        reader = self.session.read.options(**options)
        if source.delta:
            return self._delta_frame(reader, source.delta)
        if source.format != "table":
            return reader.format(source.format).load(spark_url(source.place) if source.place else shown)
        try:
            frame = reader.table(shown)
            frame.schema  # noqa: B018  Connect looks the table up only now
        except AnalysisException as error:
            cause = str(error).splitlines()[0]
            raise InvalidValueError(f"There is no file or folder {shown!r}, and as a table: {cause}") from error
        return frame

    def _delta_frame(self, reader: DataFrameReader, delta: DeltaInput) -> DataFrame:
        """A Delta table as Spark's own connector reads it, pinned to the same version."""
        if delta.version is not None:
            reader = reader.option(VERSION_OPTION, delta.version)
        try:
            frame = reader.format("delta").load(spark_url(delta.root))
            frame.schema  # noqa: B018  Connect looks the data source up only now
        except Exception as error:
            if "DATA_SOURCE_NOT_FOUND" not in str(error):
                raise
            raise InvalidValueError(
                f"The job needs Spark's own Delta reader ({self._obstacle}), which this session lacks. Add the "
                "delta-spark package to it."
            ) from error
        for name, text in delta.selection.items():
            frame = frame.where(column(name).eqNullSafe(F.lit(text).cast(frame.schema[name].dataType)))
        return frame


@dataclass(frozen=True)
class _FrameWriter(Writer):
    """Writes a Spark frame with Spark's own writer."""

    frame: DataFrame
    input: DataFrame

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

    def count_input(self) -> int:
        return self.input.count()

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


@contextmanager
def started(settings: Settings) -> Iterator[Engine]:
    with session_for(settings) as session, ExitStack() as stack:
        with suppress(ImportError):  # Spark 4's loggers print every error as JSON
            from pyspark.logger import PySparkLogger

            for logger in map(PySparkLogger.getLogger, ("SQLQueryContextLogger", "DataFrameQueryContextLogger")):
                if not logger.disabled:
                    stack.callback(setattr, logger, "disabled", False)
                    logger.disabled = True
        yield SparkEngine(settings, session)
