"""Saving a stage through Spark, so that it lands where the pipeline's other stages do.

The driver's Python may not reach that place: it can be HDFS, or the disk of a Connect server. So
the files of a saved core model travel as the rows of a Parquet table, `data`, beside `metadata`.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter
from pyspark.sql import SparkSession

from distenc import internal
from distenc.backends.spark.session import budget_of, is_connect
from distenc.backends.spark.transfer import send
from distenc.errors import InvalidValueError
from distenc.internal import Encoder
from distenc.storage.budget import Budget
from distenc.storage.model_folders import ModelFolder
from distenc.storage.places import Place

_BYTES_AT_A_TIME = 16 << 20


class Writer(DefaultParamsWriter):
    """Saves a stage's params, and any fitted encoder."""

    def __init__(self, stage: Any, encoder: Encoder | None = None) -> None:
        super().__init__(stage)
        self._encoder = encoder

    def saveImpl(self, path: str) -> None:
        super().saveImpl(path)
        if self._encoder:
            self._save_encoder(self._encoder, path)

    def _save_encoder(self, encoder: Encoder, path: str) -> None:
        session = self.sparkSession
        count = 0
        for batch in _batches(encoder):
            columns = [pa.array(list(batch)), pa.array(list(batch.values()), pa.binary())]
            send(session, ["file", "content"], columns).write.mode("append").parquet(f"{path}/data")
            count += len(batch)
        if session.read.schema("file string").parquet(f"{path}/data").count() != count:
            raise InvalidValueError(
                f"The model did not arrive whole in {path!r}. Save it to storage that the driver and all workers share."
            )

    def _handleOverwrite(self, path: str) -> None:
        """PySpark's own needs a JVM in this process."""
        if is_connect(self.sparkSession):
            from pyspark.ml.connect.readwrite import RemoteMLWriter

            RemoteMLWriter.handleOverwrite(path, True)
        else:
            super()._handleOverwrite(path)


def _batches(encoder: Encoder) -> Iterator[dict[str, bytes]]:
    """The files of a saved encoder by their names, a few at a time."""
    with tempfile.TemporaryDirectory() as scratch:
        encoder.save(scratch)
        folder = Place.of(scratch)
        batch: dict[str, bytes] = {}
        size = 0
        for name in folder.files():
            if size > _BYTES_AT_A_TIME:
                yield batch
                batch = {}
                size = 0
            batch[name] = (folder / name).read()
            size += len(batch[name])
        yield batch


class Reader(DefaultParamsReader[Any]):
    """Loads a stage's params, and refuses a stage of another class."""

    def load(self, path: str) -> Any:
        stage = super().load(path)
        if not isinstance(stage, self.cls):
            raise InvalidValueError(f"{path!r} holds a {type(stage).__name__}, not a {self.cls.__name__}.")
        return stage


class ModelReader(Reader):
    """Loads a model with its fitted encoder."""

    def load(self, path: str) -> Any:
        model = super().load(path)
        model._encoder = _read_encoder(self.sparkSession, path)
        return model


def _read_encoder(session: SparkSession, path: str) -> Encoder:
    folder = Budget.current().new_folder()
    for name, content in session.read.parquet(f"{path}/data").toLocalIterator():
        if ".." in name:
            raise InvalidValueError(f"The model in {path!r} is damaged: it lists the file {name!r}.")
        (folder / name).write(bytes(content))
    encoder = internal.load_from(ModelFolder(folder, path))
    if not internal.model_of(encoder).is_in_memory:
        budget_of(session).check_has_folder()  # the executors read the large keys from the folder
    return encoder
