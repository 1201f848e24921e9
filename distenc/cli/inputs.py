"""What INPUT is: its format and its files."""

from __future__ import annotations

from dataclasses import dataclass

import pyarrow as pa

from distenc.cli.settings import Settings
from distenc.datafiles import listing, table_formats
from distenc.errors import InvalidValueError
from distenc.storage.places import Place, is_on_databricks

#: How the files of spreadsheets start: the newer ones are zip archives.
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class Source:
    """A job's INPUT."""

    format: str
    #: None if only Spark can find it.
    place: Place | None = None
    #: Only for Parquet and CSV.
    files: tuple[Place, ...] = ()

    def folder_texts(self, needed: list[str]) -> pa.Table:
        """What `listing.folder_texts` gives for the files."""
        assert self.place is not None
        return listing.folder_texts(self.place, self.files, needed)


def is_path(settings: Settings) -> bool:
    """Whether INPUT may be a file or folder that distenc lists itself."""
    return settings.format in (None, "parquet", "csv")


def locate(settings: Settings) -> Source:
    """Find a job's INPUT, and refuse one that could not be read whole."""
    shown = settings.input
    on_spark = settings.engine == "spark"
    if settings.format and not is_path(settings):
        if not on_spark:
            raise InvalidValueError(f"--format {settings.format} needs --engine spark. Others read parquet and csv.")
        return Source(settings.format, Place.of(shown) if shown.startswith("/dbfs/") and is_on_databricks() else None)
    place = Place.of(shown)
    if on_spark and not settings.format and "/" not in shown and not place.exists():
        return Source("table")
    names = place.files()
    if table := table_formats.table_near(place, names):
        if on_spark and not settings.format and table.root.path == place.path:
            return Source(table.format, place)
        raise InvalidValueError(
            f"{table.root.url!r} is {table.described}, whose plain files include deleted rows. Read that folder "
            f"with --engine spark --format {table.format}, and choose rows with --where."
        )
    files = listing.input_files(place, names, shown)
    format_ = settings.format or listing.format_of(files[0].name)
    _check_start(files[0], format_)
    return Source(format_, place, tuple(files))


def _check_start(file: Place, format_: str) -> None:
    """Refuse a file whose first bytes show another format."""
    start = file.first_bytes(4)
    if start in _WORKBOOK_STARTS and not file.name.lower().endswith(".zip"):
        raise InvalidValueError(
            f"{file.url!r} is an Excel workbook or another archive, which distenc does not read. "
            "Save the sheet as CSV (in Excel, 'CSV UTF-8'), and pass that file."
        )
    if format_ == "parquet" and start != b"PAR1":
        raise InvalidValueError(
            f"{file.url!r} is not a Parquet file. Name its format with --format: csv or, with --engine spark, "
            "another such as json or orc."
        )
