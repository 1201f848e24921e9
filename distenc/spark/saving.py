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

from distenc.backends.spark import transfer
from distenc.backends.spark.session import is_connect, on_this_machine
from distenc.encoders import classes as encoders
from distenc.encoders.base import Encoder
from distenc.errors import InvalidValueError
from distenc.storage import work_folders
from distenc.storage.model_folders import Folder
from distenc.storage.places import Place

_BYTES_AT_A_TIME = 16 << 20


class Writer(DefaultParamsWriter):
    def __init__(self, stage: Any, encoder: Encoder | None = None) -> None:
        super().__init__(stage)
        self._encoder = encoder

    def saveImpl(self, path: str) -> None:
        super().saveImpl(path)
        if self._encoder:
            self._save_encoder(self._encoder, path)

    def _save_encoder(self, encoder: Encoder, path: str) -> None:
        session, names, count = self.sparkSession, ["file", "content"], 0
        for batch in _batches(encoder):
            columns = [pa.array(list(batch)), pa.array(list(batch.values()), pa.binary())]
            transfer.send(session.range(0), names, columns).write.mode("append").parquet(f"{path}/data")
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
    with tempfile.TemporaryDirectory() as scratch:
        encoder.save(scratch)
        folder, batch, size = Place.of(scratch), dict[str, bytes](), 0
        for name in folder.files():
            if size > _BYTES_AT_A_TIME:
                yield batch
                batch, size = {}, 0
            batch[name] = (folder / name).read()
            size += len(batch[name])
        yield batch


class Reader(DefaultParamsReader[Any]):
    def load(self, path: str) -> Any:
        stage = super().load(path)
        if not isinstance(stage, self.cls):
            raise InvalidValueError(f"{path!r} holds a {type(stage).__name__}, not a {self.cls.__name__}.")
        return stage


class ModelReader(Reader):
    def load(self, path: str) -> Any:
        model = super().load(path)
        model._encoder = _read_encoder(self.sparkSession, path)
        return model


def _read_encoder(session: SparkSession, path: str) -> Encoder:
    folder = work_folders.new(on_this_machine=True)
    for name, content in session.read.parquet(f"{path}/data").toLocalIterator():
        if ".." in name:
            raise InvalidValueError(f"The model in {path!r} is damaged: it lists the file {name!r}.")
        (folder / name).write(bytes(content))
    encoder = encoders.load_from(Folder(folder, path))
    if encoder._fitted().has_stored_keys and not work_folders.is_available(on_this_machine=on_this_machine(session)):
        raise work_folders.no_work_dir()  # the executors read those keys from the folder
    return encoder
