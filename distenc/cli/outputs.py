"""Publishing an output, so that a crash or a second run loses nothing.

Beside an output `out`, until the job has finished:

    .out.distenc/<run>/alive    gone if another run has begun to delete this one's files
    .out.distenc/<run>/new      the draft
    .out.distenc/<run>/old      what it replaced, on a local disk
    .out.distenc/claim          the job that has published, and whose rerun may do so again
"""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from distenc.cli import csv_writer, parquet, table_formats
from distenc.cli.engines import Engine
from distenc.cli.inputs import LISTING, SUCCESS, data_files, format_of
from distenc.cli.settings import Settings
from distenc.errors import ConcurrentSaveError, InvalidValueError
from distenc.storage.places import Place


@dataclass(frozen=True)
class Claim:
    """Tells a job's rerun that what it finds is its own unfinished work."""

    file: Place

    def is_held_by(self, job: str) -> bool:
        return self.file.exists() and self.file.read() == job.encode()

    def take(self, job: str) -> None:
        if not self.is_held_by(job):
            self.file.write(job.encode())

    def release(self) -> None:
        self.file.unlink()


class Output:
    """A job's --output: its draft, and the move into place."""

    def __init__(self, settings: Settings, job: str) -> None:
        self._settings = settings
        self._job = job
        self._shown = settings.output or ""
        self._place = Place.of(self._shown).resolved()
        self.format = settings.output_format or format_of(self._place.name)
        if self.format == "table" or (self.format not in ("parquet", "csv") and settings.engine != "spark"):
            raise InvalidValueError(f"--output-format is parquet, csv or, on Spark, a file format, not {self.format}.")
        if not (parents := self._place.parents()):
            raise InvalidValueError(f"--output {self._shown!r} is the top of a store. Name a folder in it.")
        self._beside = parents[0] / f".{self._place.name}.distenc"
        self._claim = Claim(self._beside / "claim")
        self._run = self._beside / uuid.uuid4().hex
        self._draft = self._run / "new"

    def check(self) -> list[str]:
        """Refuse a place that this job may not replace. Returns the files of the folder there."""
        if table := table_formats.table_that_would_hide(self._place):
            raise InvalidValueError(
                f"--output {self._shown!r} lies in {table.root.url!r}, {table.described}, whose readers see only the "
                "files in its log. Choose an --output outside it, and append that to the table."
            )
        names = self._place.files()
        ours = {LISTING}
        if LISTING in names:
            with suppress(ValueError):
                ours.update(json.loads((self._place / LISTING).read()))
        if foreign := [name for name in names if name not in ours]:
            raise InvalidValueError(
                f"{self._shown!r} holds {foreign[0]!r}, which distenc did not write there, so it is never replaced. "
                "Choose another --output, or empty it yourself."
            )
        if (names or self._place.is_file()) and not (self._settings.overwrite or self._claim.is_held_by(self._job)):
            raise InvalidValueError(f"{self._shown!r} exists already. Pass --overwrite to replace it.")
        return names

    def write_draft(self, engine: Engine, frame: Any, count_input: Callable[[], int]) -> None:
        """Write the frame beside the output. `count_input` gives the number of rows that it must have."""
        (self._run / "alive").write(b"")
        partition_by = self._settings.partition_by or []
        name = self._place.name
        rows_before = count_input()
        if self.format == "csv":  # one writer, so that every engine gives the same text
            parts = self._run / "parts"
            engine.write(frame, parts, "parquet", [])
            self._check_rows(engine.count_written(parts, "parquet"), rows_before, count_input)
            csv_writer.write(parquet.tables_in(data_files(parts, parts.files())), self._draft, name, partition_by)
        else:
            engine.write(frame, self._draft, self.format, partition_by)
            self._check_rows(engine.count_written(self._draft, self.format), rows_before, count_input)
            if self._settings.engine == "pandas" and name.lower().endswith(".parquet") and not partition_by:
                self._draft /= self._draft.files()[0]
        if not self._draft.is_file():
            (self._draft / SUCCESS).write(b"")
            (self._draft / LISTING).write(json.dumps(self._draft.files()).encode())

    def publish(self) -> None:
        """Move the draft into place."""
        if not (self._run / "alive").exists():
            raise ConcurrentSaveError(f"Another run published {self._shown!r} first, and this one did not.")
        old = self.check()
        self._claim.take(self._job)
        if self._place.is_local:
            self._rename()
        else:
            self._copy(old)

    def discard_draft(self) -> None:
        """Delete what this run has written beside the output."""
        if (self._run / "old").exists() and not self._place.exists():
            return  # it could not be put back, and stays until a rerun has published
        self._run.remove()
        self._beside.remove_if_empty()  # it may hold a claim, or another run's draft

    def clean_up(self, *, others_too: bool) -> None:
        """Once the job is done, delete its claim and what dead runs have left."""
        if others_too or self._claim.is_held_by(self._job):
            for name in self._beside.names():
                if name != "claim":
                    (self._beside / name / "alive").unlink()
                    (self._beside / name).remove()
            self._beside.remove()

    def _check_rows(self, written: int | None, rows_before: int, count_input: Callable[[], int]) -> None:
        """Refuse a draft with more or fewer rows than the input. `written` is None if it has no file at all."""
        if written is None and rows_before == 0 and self._settings.partition_by and self.format != "csv":
            return  # without rows, there is no partition to hold a file
        if written == rows_before:
            return
        if written is not None:
            fewest, most = sorted([rows_before, count_input()])  # a table may be written to while it is scored
            if fewest <= written <= most:
                return
        raise InvalidValueError(
            f"The input has {rows_before:,} rows, but this process finds "
            f"{'no file' if written is None else f'{written:,}'} where the workers wrote them, so nothing was "
            f"published. The driver and all workers must share the --output {self._shown!r}, and the input must not "
            "change during the job."
        )

    def _rename(self) -> None:
        """Publish on a local disk. If the move fails, what was there is put back."""
        place = self._place.path
        old = (self._run / "old").path
        if os.path.isdir(place) or (os.path.exists(place) and not self._draft.is_file()):
            os.rename(place, old)
        try:
            os.replace(self._draft.path, place)
        except BaseException:
            with suppress(OSError):
                os.rename(old, place)
            raise

    def _copy(self, old: list[str]) -> None:
        """Publish in a store, which cannot rename. While old and new files mix, all are listed, without `SUCCESS`."""
        draft = self._draft
        place = self._place
        if draft.is_file():
            place.remove()
            draft.copy_to(place)
            return
        new = draft.files()
        if place.is_file():
            place.unlink()
        (place / SUCCESS).unlink()
        (place / LISTING).write(json.dumps([*old, *new]).encode())
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda name: (draft / name).copy_to(place / name), set(new) - {LISTING, SUCCESS}))
            list(pool.map(lambda name: (place / name).unlink(), set(old) - set(new)))
        for name in (LISTING, SUCCESS):
            (draft / name).copy_to(place / name)
