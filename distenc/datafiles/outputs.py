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
import re
import uuid
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from distenc.datafiles import csv_writer, folder_names, folder_notes, footers, lineage, table_formats
from distenc.datafiles.lineage import Lineage
from distenc.datafiles.listing import MARKER, SUCCESS, data_files, format_of
from distenc.datafiles.pieces import ParquetInput
from distenc.datafiles.writers import Writer
from distenc.errors import ConcurrentSaveError, InvalidValueError
from distenc.storage.places import Place

#: A name that says its format, apart from those of CSV.
_FORMAT_IN_NAME = re.compile(
    r".*\.(xls[xmb]?|ods|(nd)?jsonl?|feather|arrow|ipc|orc|avro|xml|html?|pkl|pickle|h5|hdf5?|np[yz]|db|sqlite3?|duckdb"
    r"|dta|sav|rds|zip|tar|gz|gzip|bz2|xz|zst|parquet)",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class RowCount:
    """How many rows an output must have."""

    rows: int
    #: Counts the input again, if that may have changed. A table may be written to while it is scored.
    again: Callable[[], int] | None = None

    def allows(self, written: int) -> bool:
        if written == self.rows or self.again is None:
            return written == self.rows
        fewest, most = sorted([self.rows, self.again()])
        return fewest <= written <= most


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
        self._overwrite = overwrite
        self._shown = path
        self._place = Place.of(path).resolved()
        self.format = format_ or format_of(self._place.name)
        self._check_name()
        #: The columns that the output's own path holds, as in train/day=1. Readers fail if its files have them too.
        self._in_path = folder_names.values_around(self._place) if self.format == "parquet" else {}
        self._partition_by = [name for name in partition_by if name not in self._in_path]
        if not (parents := self._place.parents()):
            raise InvalidValueError(f"The output {path!r} is the top of a store. Name a folder in it.")
        for name in (*partition_by, *self._in_path):
            if name.startswith(("_", ".")):
                raise InvalidValueError(
                    f"The output would have folders for the column {name!r}, but pandas and Arrow would pass over "
                    "them as hidden ones, and read no row. Rename that column."
                )
        self._beside = parents[0] / f".{self._place.name}.distenc"
        self._claim = Claim(self._beside / "claim")
        self._run = self._beside / uuid.uuid4().hex
        self._draft = self._run / "new"
        self._lineage: Lineage = {}
        #: A folder for other files of this run, which is deleted with its draft.
        self.scratch = self._run / "scratch"
        #: Whether the rows' types were guessed or declared, so that those of the next batch may be wider.
        self.has_guessed_types = False

    def check(self) -> list[str]:
        """Refuse a place that this job may not replace. Returns the files of the folder there."""
        self._check_place()
        names = self._place.files()
        ours = folder_notes.own_files(self._place, names)
        if ours:
            ours |= folder_notes.files_of_partitions(self._place, names)
        if foreign := [name for name in names if name not in ours]:
            raise InvalidValueError(
                f"{self._shown!r} holds {foreign[0]!r}, which distenc did not write as this output, so it is never "
                "replaced. Choose another output, or empty it yourself."
            )
        if names or self._place.is_file():
            self._check_may_replace()
        return names

    def checks_values_of(self, columns: Collection[object]) -> bool:
        """Whether any of these columns is one that its folders' names hold."""
        return any(name in columns for name in (*self._partition_by, *self._in_path))

    def _draft_files(self) -> list[Place]:
        """The files that hold the draft's rows."""
        return [self._draft] if self._draft.is_file() else data_files(self._draft)

    def check_values(self, writer: Writer) -> None:
        """Refuse rows that its folders' names would change. They need not have their encoded columns yet."""
        writer.check_folder_names([name for name in self._partition_by if name in writer.columns])
        for name, in_path in self._in_path.items():
            if name not in writer.columns:
                continue
            for value in writer.some_values(name):
                if not folder_names.spells(in_path, value):
                    raise InvalidValueError(
                        f"Readers would take the column {name!r} from the path {self._shown!r}, but some rows hold "
                        f"{value!r} in it. Name that folder after no column, as in batch=…, or write to the folder "
                        f"above it with partition_by={name!r}."
                    )

    def held_types(self) -> pa.Schema:
        """The types of the rows that stay beside this job's, if its own are guessed: those of another partition."""
        if not (self.has_guessed_types and self._in_path):
            return pa.schema([])
        table = self._place.parents()[0]
        others = (name for name in table.names() if "=" in name and name != self._place.name)
        files = (file for name in others if not table_formats.is_hidden(name) for file in data_files(table / name))
        first = next((file for file in files if file.name.endswith(".parquet")), None)
        return footers.read(first).schema if first else pa.schema([])

    def lineage_of(self, batch_id: str) -> Lineage | None:
        """The lineage of a batch's rows, or an empty one if it has none. None unless all those rows are there."""
        if not self._place.is_file():
            names = self._place.files()
            if SUCCESS not in names or not folder_notes.own_files(self._place, names) <= {MARKER, *names}:
                return None
        entry = next(iter(lineage.read(self._place)), {})
        return entry if entry.get("batch_id", batch_id) == batch_id else None

    def may_replace_batch(self, batch_id: str) -> None:
        """Let this run replace an output whose lineage names a batch."""
        self._overwrite |= [entry["batch_id"] for entry in lineage.read(self._place)] == [batch_id]

    @property
    def was_replaced(self) -> bool:
        """Whether the output now has another run's rows in place of those that this one has published."""
        if not self._lineage:
            return False
        entries = [entry for entry in lineage.read(self._place) if entry["batch_id"] == self._lineage["batch_id"]]
        return bool(entries) and json.loads(json.dumps(self._lineage)) not in entries

    def write_draft(self, writer: Writer, count: RowCount, origin: Lineage | None = None) -> None:
        """Write the rows and any lineage beside the output, and check that all rows are there."""
        (self._run / "alive").write(b"")
        name = self._place.name
        writer = writer.without(self._in_path)
        self._lineage = origin or {}
        noted = lineage.content_of(origin) if origin else b""
        is_one_file = name.lower().endswith(".parquet") and writer.can_write_one_file and not self._partition_by
        if self.format == "csv":  # one writer, so that every engine gives the same text
            parts = self._run / "parts"
            writer.write(parts, "parquet", [])
            self._check_rows(writer.count_written(parts, "parquet"), count)
            tables = ParquetInput.of(data_files(parts)).tables()
            csv_writer.write(tables, self._draft, name, self._partition_by)
            if noted and self._draft.is_file():
                lineage.beside(self._draft).write(noted)
        elif self.format == "parquet" and is_one_file:
            writer.write_one_file(self._draft, {folder_notes.LINEAGE_ENTRY: noted} if noted else {})
            self._check_rows(footers.count_rows([self._draft]), count)
        else:
            writer.write(self._draft, self.format, self._partition_by)
            self._check_rows(writer.count_written(self._draft, self.format), count)
        self._check_fits_partitions()
        if not self._draft.is_file():
            folder_notes.write(self._draft, self.format, noted)

    def publish(self) -> None:
        """Move the draft into place."""
        if not (self._run / "alive").exists():
            raise ConcurrentSaveError(f"Another run published {self._shown!r} first, and this one did not.")
        old = self.check()
        self._claim.take(self._job)
        self._put_in_place(old)

    def withdraw(self) -> None:
        """Take back what this run has published, unless another's has replaced it. Any old folder is put back."""
        if json.loads(json.dumps(self._lineage)) in lineage.read(self._place):
            self._remove_published()
        self._claim.release()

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

    def _check_name(self) -> None:
        """Refuse a name that says another format than the one that is to be written."""
        name = self._place.name
        named_format = "csv" if format_of(name) == "csv" else name.rpartition(".")[2].lower()
        says_a_format = format_of(name) == "csv" or _FORMAT_IN_NAME.fullmatch(name)
        if says_a_format and named_format != self.format:
            shown_format = {"csv": "CSV", "parquet": "Parquet"}.get(self.format, self.format)
            raise InvalidValueError(
                f"The output {self._shown!r} would hold {shown_format}, but its name says otherwise. End the name in "
                ".parquet or .csv, as its format is, or give a folder's."
            )

    def _check_fits_partitions(self) -> None:
        """Refuse a draft with fractions where another partition has integers. DuckDB would round them."""
        whole_numbers = {field.name for field in Output.held_types(self) if pa.types.is_integer(field.type)}
        files = self._draft_files() if whole_numbers else []
        if not files:
            return
        for field in footers.read(files[0]).schema:
            if field.name in whole_numbers and pa.types.is_floating(field.type):
                raise InvalidValueError(
                    f"Column {field.name!r} has fractions, but the partitions beside {self._shown!r} hold integers "
                    f"there, so readers would round them or fail. Pass --key-types {field.name}=float, and write "
                    "those partitions again with it."
                )

    def _check_place(self) -> None:
        self._place.check_bucket()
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

    def _remove_published(self) -> None:
        place = self._place
        if place.is_file():
            lineage.beside(place).unlink()
            place.unlink()
        else:
            (place / SUCCESS).unlink()
            place.remove()
        if (old := self._run / "old").exists():
            os.rename(old.path, place.path)

    def _check_rows(self, written: int | None, count: RowCount) -> None:
        """Refuse a draft with more or fewer rows than the input. `written` is None if it has no file at all."""
        if written is None and count.rows == 0 and self._partition_by and self.format != "csv":
            return  # without rows, there is no partition to hold a file
        if written is not None and count.allows(written):
            return
        raise InvalidValueError(
            f"The input has {count.rows:,} rows, but this process finds "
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
        folder_notes.write_plain_list(place, [*old, *new])
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda name: (draft / name).copy_to(place / name), set(new) - {MARKER, SUCCESS}))
            list(pool.map(lambda name: (place / name).unlink(), set(old) - set(new)))
        for name in (MARKER, SUCCESS):
            (draft / name).copy_to(place / name)
