"""Where a run's encoded rows go: to a path, or to a function of the user's."""

from __future__ import annotations

import importlib.util
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from distenc.backends import backend_for
from distenc.datafiles import lineage as lineages
from distenc.datafiles.delta_output import DeltaOutput
from distenc.datafiles.lineage import Lineage
from distenc.datafiles.listing import MARKER
from distenc.datafiles.outputs import Output, RowCount
from distenc.errors import InvalidValueError
from distenc.storage.places import Place


@dataclass(frozen=True)
class OutputSettings:
    """What the user has said of a run's output."""

    #: A path, a function that takes the encoded frame, or None for no output.
    target: str | Callable[[Any], object] | None
    format: str | None = None
    partition_by: Sequence[str] = ()
    overwrite: bool = False
    #: Whether the run's engine is Spark, which writes further formats.
    is_on_spark: bool = False


class Destination(ABC):
    """The output of one run."""

    #: What a message calls it.
    shown: str
    #: Its files. A function has none.
    output: Output | None = None

    @abstractmethod
    def publish(self, encoded: Any, count: RowCount, lineage: Lineage, check: Callable[[], None]) -> None:
        """Write a frame. `check` is called at the last moment before a reader could see it, and may raise."""


class _PathDestination(Destination):
    """An output at a path. It is written as a draft, and then published."""

    output: Output

    def __init__(self, path: str, output: Output) -> None:
        self.shown = repr(path)
        self.output = output

    def publish(self, encoded: Any, count: RowCount, lineage: Lineage, check: Callable[[], None]) -> None:
        backend = backend_for(encoded)
        backend.load(None)
        self.output.write_draft(backend.writer(), count, lineage)
        check()
        self.output.publish()


class _FunctionDestination(Destination):
    """An output that the user's own function writes."""

    shown = "the output"

    def __init__(self, function: Callable[[Any], object]) -> None:
        self._function = function

    def publish(self, encoded: Any, count: RowCount, lineage: Lineage, check: Callable[[], None]) -> None:
        check()
        self._function(encoded)


def destination_of(settings: OutputSettings, job: str, batch_id: str | None, *, replaces: bool) -> Destination | None:
    """A run's destination, if it has one. `job` is as for `Output`. A run that `replaces` a batch may overwrite it."""
    target, format_, partition_by = settings.target, settings.format, settings.partition_by
    if not isinstance(target, str):
        if format_ or partition_by:
            raise InvalidValueError("output_format and partition_by need a path as the output.")
        return None if target is None else _FunctionDestination(target)
    overwrite = settings.overwrite or (replaces and not _is_of_other_batch(target, batch_id))
    if format_ == "delta" and not (settings.is_on_spark and _is_left_to_spark(target)):
        table = DeltaOutput(target, job, batch_id=batch_id, partition_by=partition_by, overwrite=overwrite)
        return _PathDestination(target, table)
    if format_ == "table" or (format_ not in (None, "parquet", "csv") and not settings.is_on_spark):
        raise InvalidValueError(f"output_format is parquet, csv, delta or, on Spark, a file format, not {format_}.")
    return _PathDestination(
        target, Output(target, job, format_=format_, partition_by=partition_by, overwrite=overwrite)
    )


def _is_of_other_batch(path: str, batch_id: str | None) -> bool:
    """Whether an output's lineage shows that it holds other rows than those of a batch."""
    entries = lineages.read(Place.of(path))
    return bool(entries) and all(entry["batch_id"] != batch_id for entry in entries)


def _is_left_to_spark(path: str) -> bool:
    """Whether Spark writes a Delta output like any other format, as a table that holds only this job's rows."""
    return importlib.util.find_spec("deltalake") is None or (Place.of(path) / MARKER).exists()
