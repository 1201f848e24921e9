"""Publishing an output, so that a crash or a second run loses nothing.

Beside an output `out`, until the job has finished:

    .out.distenc/<run>/alive    gone if another run has begun to delete this one's files
    .out.distenc/<run>/new      the draft
    .out.distenc/<run>/scratch  what its tasks tell each other, on a Spark cluster without a work folder
    .out.distenc/<run>/old      what it replaced, on a local disk
    .out.distenc/claim          the job that has published, and whose rerun may do so again
"""

from __future__ import annotations

import json
import os
import uuid
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from distenc.datafiles import csv_writer, footers, lineage, table_formats
from distenc.datafiles.lineage import Lineage
from distenc.datafiles.listing import LISTING, SUCCESS, data_files, format_of
from distenc.datafiles.pieces import ParquetInput
from distenc.errors import ConcurrentSaveError, InvalidValueError
from distenc.storage.places import Place


class Writer(ABC):
    """The rows of an output, on the engine that computes and writes them."""

    @abstractmethod
    def count_input(self) -> int:
        """The number of rows, found by other means than those that encode and write them."""

    @abstractmethod
    def write(self, folder: Place, format_: str, partition_by: Sequence[str]) -> None:
        """Write the rows to a new folder."""

    @property
    def can_write_one_file(self) -> bool:
        """Whether the rows are computed in this process, so that `write_one_file` can take them all."""
        return False

    def write_one_file(self, file: Place, notes: dict[bytes, bytes]) -> None:
        """Write the rows to a single Parquet file, with these further entries in its footer."""
        raise NotImplementedError

    def count_written(self, folder: Place, format_: str) -> int | None:
        """The rows that this process finds in a folder that `write` has written. None if it finds no file."""
        files = data_files(folder, folder.files())
        return footers.count_rows(files) if files else None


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
    """One output: its draft, and the move into place."""

    def __init__(
        self, path: str, job: str, *, format_: str | None = None, partition_by: Sequence[str], overwrite: bool
    ) -> None:
        """`job` tells this job from others, and is the same for a rerun. The format is by default that of the name."""
        self._job = job
        self._partition_by = partition_by
        self._overwrite = overwrite
        self._shown = path
        self._place = Place.of(path).resolved()
        self.format = format_ or format_of(self._place.name)
        if not (parents := self._place.parents()):
            raise InvalidValueError(f"The output {path!r} is the top of a store. Name a folder in it.")
        for name in partition_by:
            if name.startswith(("_", ".")):
                raise InvalidValueError(
                    f"partition_by names {name!r}, but pandas and Arrow would pass over its folders as hidden ones, "
                    "and read no row. Rename that column."
                )
        self._beside = parents[0] / f".{self._place.name}.distenc"
        self._claim = Claim(self._beside / "claim")
        self._run = self._beside / uuid.uuid4().hex
        self._draft = self._run / "new"
        #: A folder for other files of this run, which is deleted with its draft.
        self.scratch = self._run / "scratch"

    def check(self) -> list[str]:
        """Refuse a place that this job may not replace. Returns the files of the folder there."""
        self._check_not_hidden()
        names = self._place.files()
        ours = {LISTING}
        if LISTING in names:
            with suppress(ValueError):
                ours.update(json.loads((self._place / LISTING).read()))
        if foreign := [name for name in names if name not in ours]:
            raise InvalidValueError(
                f"{self._shown!r} holds {foreign[0]!r}, which distenc did not write there, so it is never replaced. "
                "Choose another output, or empty it yourself."
            )
        if names or self._place.is_file():
            self._check_may_replace()
        return names

    def is_written(self) -> bool:
        """Whether some run has published it."""
        return self._place.exists()

    def write_draft(self, writer: Writer, origin: Lineage | None = None) -> None:
        """Write the rows and any lineage beside the output, and check that all rows are there."""
        (self._run / "alive").write(b"")
        name = self._place.name
        rows_before = writer.count_input()
        noted = lineage.content_of(origin) if origin else b""
        is_one_file = name.lower().endswith(".parquet") and writer.can_write_one_file and not self._partition_by
        if self.format == "csv":  # one writer, so that every engine gives the same text
            parts = self._run / "parts"
            writer.write(parts, "parquet", [])
            self._check_rows(writer.count_written(parts, "parquet"), rows_before, writer)
            tables = ParquetInput.of(data_files(parts, parts.files())).tables()
            csv_writer.write(tables, self._draft, name, self._partition_by)
            if noted and self._draft.is_file():
                lineage.beside(self._draft).write(noted)
        elif self.format == "parquet" and is_one_file:
            writer.write_one_file(self._draft, {lineage.IN_FOOTER: noted} if noted else {})
            self._check_rows(footers.count_rows([self._draft]), rows_before, writer)
        else:
            writer.write(self._draft, self.format, self._partition_by)
            self._check_rows(writer.count_written(self._draft, self.format), rows_before, writer)
        if not self._draft.is_file():
            if noted:
                (self._draft / lineage.IN_FOLDER).write(noted)
            (self._draft / SUCCESS).write(b"")
            (self._draft / LISTING).write(json.dumps(self._draft.files()).encode())

    def publish(self) -> None:
        """Move the draft into place."""
        if not (self._run / "alive").exists():
            raise ConcurrentSaveError(f"Another run published {self._shown!r} first, and this one did not.")
        old = self.check()
        self._claim.take(self._job)
        self._put_in_place(old)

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

    def _check_not_hidden(self) -> None:
        if table := table_formats.table_that_would_hide(self._place):
            raise InvalidValueError(
                f"The output {self._shown!r} lies in {table.root.url!r}, {table.described}, whose readers see only the "
                "files in its log. Choose an output outside it, and append that to the table."
            )

    def _check_may_replace(self) -> None:
        if not (self._overwrite or self._claim.is_held_by(self._job)):
            raise InvalidValueError(f"{self._shown!r} exists already. Pass overwrite=True to replace it.")

    def _put_in_place(self, old: list[str]) -> None:
        """Replace the output, which holds these files, by the draft. A CSV file is never beside another's lineage."""
        lineage_file = lineage.beside(self._place)
        if lineage_file.exists():
            lineage_file.unlink()
        if self._place.is_local:
            self._rename()
        else:
            self._copy(old)
        if (drafted := lineage.beside(self._draft)).exists():
            lineage_file.overwrite(drafted.read(), draft=drafted.new_draft())

    def _check_rows(self, written: int | None, rows_before: int, writer: Writer) -> None:
        """Refuse a draft with more or fewer rows than the input. `written` is None if it has no file at all."""
        if written is None and rows_before == 0 and self._partition_by and self.format != "csv":
            return  # without rows, there is no partition to hold a file
        if written == rows_before:
            return
        if written is not None:
            fewest, most = sorted([rows_before, writer.count_input()])  # a table may be written to while it is scored
            if fewest <= written <= most:
                return
        raise InvalidValueError(
            f"The input has {rows_before:,} rows, but this process finds "
            f"{'no file' if written is None else f'{written:,}'} where the workers wrote them, so nothing was "
            f"published. The driver and all workers must share the output {self._shown!r}, and the input must not "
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
