"""Spark: the active session, spark-submit's, or a new one."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import pyarrow as pa
from pyspark.errors import AnalysisException, PySparkRuntimeError
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_type

from distenc.backends.spark import files
from distenc.backends.spark.columns import column
from distenc.cli.engines import SAMPLE_ROWS, Engine
from distenc.cli.inputs import Source
from distenc.cli.needs import Needs
from distenc.cli.parquet import pieces_of
from distenc.cli.settings import Settings
from distenc.errors import InvalidValueError
from distenc.files import Place


class SparkEngine(Engine):
    def __init__(self, settings: Settings, session: SparkSession) -> None:
        super().__init__(settings)
        self.session = session

    def work_folder(self) -> Place:
        return files.work_folder(self.session)

    def read_stored(self, source: Source, needs: Needs) -> Any:
        shown, reader = self.settings.input, self.session.read.options(**self.settings.read_option)
        if source.place:
            frame = self._parquet(source, source.place, needs)
        elif source.format != "table":
            frame = reader.format(source.format).load(shown)
        else:
            try:
                frame = reader.table(shown)
                frame.schema  # noqa: B018  Connect looks the table up only now
            except AnalysisException as error:
                cause = str(error).splitlines()[0]
                raise InvalidValueError(f"There is no file or folder {shown!r}, and as a table: {cause}") from error
        for condition in self.settings.where:
            frame = frame.where(condition)
        return frame

    def some_text(self, frame: Any, name: str) -> list[str | None]:
        is_text = isinstance(frame.schema[name].dataType, T.StringType)
        return [row[0] for row in frame.select(column(name)).head(SAMPLE_ROWS)] if is_text else []

    def count(self, frame: Any, names: list[str], value: float) -> tuple[int, list[tuple[int, int]]]:
        tests = (test for name in names for test in (column(name).isNull(), column(name) == value))
        rows, *counts = frame.agg(F.count("*"), *map(F.count_if, tests)).collect()[0]
        return rows, list(zip(counts[::2], counts[1::2], strict=True))

    def write(self, frame: Any, folder: Place, format_: str, partition_by: Sequence[str]) -> None:
        frame.write.save(folder.url, format_, partitionBy=list(partition_by) or None)
        if not folder.exists():
            raise InvalidValueError(
                f"Spark wrote to {folder.url!r}, where this process sees nothing. Use shared storage."
            )

    def _parquet(self, source: Source, place: Place, needs: Needs) -> DataFrame:
        """Spark would take the folder zip=007 for the number 7, so it is told that such columns are text."""
        options, path = {"mergeSchema": "true", **self.settings.read_option}, files.literal(place)
        options |= _for_subfolders(source, place)
        text, typed = self.folder_columns(source, needs)
        inferred = self.session.read.options(**options).parquet(path).schema
        stored = pieces_of(source.files[:1])[0].names if text.num_columns else []
        names = [name for name in text.column_names if name not in stored]
        schema = T.StructType([T.StructField(f.name, T.StringType()) if f.name in names else f for f in inferred])
        frame = self.session.read.options(**options).schema(schema).parquet(path)
        for name in names:
            frame = frame.withColumn(name, _converted(name, text[name], typed[name], name in inferred.names))
        return frame


def _for_subfolders(source: Source, place: Place) -> dict[str, str]:
    """Left alone, Spark passes over the files that do not fit one pattern of NAME=VALUE folders."""
    folders = (file.path.removeprefix(place.path).split("/")[1:-1] for file in source.files)
    patterns = {tuple(name.partition("=")[0] if "=" in name else None for name in names) for names in folders}
    if not any(map(any, patterns)):
        return {"recursiveFileLookup": "true"} if any(patterns) else {}
    if len(patterns) > 1 or not all(*patterns):
        raise InvalidValueError(
            f"Spark needs all files of {place.url!r} under the same NAME=VALUE folders, and no others. "
            "Move the rest, or use another engine."
        )
    return {}


def _converted(name: str, text: pa.ChunkedArray, typed: pa.ChunkedArray, is_known_to_spark: bool) -> Column:
    pairs = dict(zip(text.to_pylist(), typed.cast(pa.string()).to_pylist(), strict=True))
    written = column(name) if is_known_to_spark else F.lit(next(iter(pairs)))
    if list(pairs) != list(pairs.values()):
        entries = (F.lit(item).cast("string") for pair in pairs.items() if pair[0] is not None for item in pair)
        written = F.create_map(*entries)[written]
    return written.cast(from_arrow_type(typed.type, prefer_timestamp_ntz=True))


@contextmanager
def started(settings: Settings) -> Iterator[Engine]:
    with _session(settings) as session, ExitStack() as stack:
        with suppress(ImportError):  # Spark 4's loggers print every error as JSON
            from pyspark.logger import PySparkLogger

            for logger in map(PySparkLogger.getLogger, ("SQLQueryContextLogger", "DataFrameQueryContextLogger")):
                stack.callback(setattr, logger, "disabled", logger.disabled)
                logger.disabled = True
        yield SparkEngine(settings, session)


@contextmanager
def _session(settings: Settings) -> Iterator[SparkSession]:
    active = SparkSession.getActiveSession()
    if active and not (settings.master or settings.remote):
        yield active
        return
    if active:
        raise InvalidValueError("A Spark session is running in this process. Drop --master and --remote to use it.")
    try:
        session = _builder(settings).getOrCreate()
    except PySparkRuntimeError as error:
        if "JAVA_GATEWAY_EXITED" not in str(error):
            raise
        raise InvalidValueError("Spark did not start. It needs Java 17, on the PATH or named by JAVA_HOME.") from error
    try:
        yield session
    finally:
        session.stop()


def _builder(settings: Settings) -> SparkSession.Builder:
    builder, conf = SparkSession.builder, dict[str, Any]()
    if settings.remote:
        builder = builder.remote(settings.remote)
    elif settings.master or not {"PYSPARK_GATEWAY_PORT", "SPARK_REMOTE"} & os.environ.keys():  # else spark-submit's
        master = settings.master or "local[*]"
        builder = builder.master(master).appName("distenc")
        conf = {
            "spark.log.level": "OFF",
            "spark.ui.showConsoleProgress": str(sys.stderr.isatty() and not settings.quiet),
            "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
        }
        if master.startswith("local"):
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
            os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
            conf["spark.ui.enabled"] = "false"
    return builder.config(map=conf | settings.spark_conf)
