"""Spark. Parquet goes through `Files` where that can be, and all else through Spark's own data sources."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, DataFrameReader, SparkSession
from pyspark.sql import functions as F

from distenc.backends.files.frame import Files
from distenc.backends.spark.expressions import column
from distenc.backends.spark.files import spark_url
from distenc.backends.spark.runner import engine_of
from distenc.backends.spark.session import budget_of
from distenc.cli.engines import Engine, spark_files, spark_types
from distenc.cli.engines.spark_files import Obstacle
from distenc.cli.engines.spark_parquet import ParquetReader
from distenc.cli.engines.spark_session import session_for
from distenc.cli.needs import Needs
from distenc.cli.settings import VERSION_OPTION, Settings
from distenc.datafiles.delta_input import DeltaInput
from distenc.datafiles.sources import Source
from distenc.errors import DistencError, InvalidValueError
from distenc.storage.budget import Budget
from distenc.storage.places import Place

_log = logging.getLogger("distenc")


class SparkEngine(Engine):
    """A classic or a Connect session."""

    #: Why Spark's own reader is used, if it is.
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
        frame = self._frame(source, needs)
        for condition in self.settings.where:
            frame = frame.where(condition)
        return spark_types.retyped(frame, self.settings.key_types, needs)

    def _files(self, source: Source, needs: Needs) -> Files:
        """The input as a `Files` on this session. It raises if the job cannot go that way."""
        if not (source.place and (source.files or source.delta)):
            raise Obstacle("the input is neither Parquet nor Delta")
        spark_files.check_job(self.session, self.settings, needs, is_delta=bool(source.delta))
        budget = self.budget
        if needs.is_fitting and not (budget.has_folder or needs.beside_output):
            raise Obstacle("without --output or --work-dir, the executors share no folder")
        engine = engine_of(self.session, needs.beside_output.url if needs.beside_output else None)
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
