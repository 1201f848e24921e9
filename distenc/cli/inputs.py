"""What INPUT is: its format and its files."""

from __future__ import annotations

from dataclasses import replace

from distenc.cli.settings import VERSION_OPTION, Settings
from distenc.datafiles import footers, table_formats
from distenc.datafiles.delta_input import DeltaInput
from distenc.datafiles.sources import Source
from distenc.errors import DistencError, InvalidValueError
from distenc.storage.places import Place, is_on_databricks

#: How the files of spreadsheets start: the newer ones are zip archives.
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def is_path(settings: Settings) -> bool:
    """Whether INPUT may be a file or folder that distenc lists itself."""
    return settings.format in (None, "parquet", "csv") or (settings.format == "delta" and settings.engine != "spark")


def locate(settings: Settings) -> Source:
    """Find a job's INPUT, and refuse one that could not be read whole."""
    shown = settings.input
    on_spark = settings.engine == "spark"
    if delta := _delta_input(settings):
        return Source("delta", Place.of(shown), delta=delta)
    if settings.read_option and not on_spark:
        raise InvalidValueError(f"{shown!r} is no Delta table, so --read-option needs --engine spark.")
    if settings.format == "delta" and not on_spark:
        raise InvalidValueError(f"There is no Delta table at {shown!r}.")
    if settings.format and not is_path(settings):
        if not on_spark:
            raise InvalidValueError(
                f"--format {settings.format} needs --engine spark. Others read parquet, csv and delta."
            )
        return Source(settings.format, Place.of(shown) if shown.startswith("/dbfs/") and is_on_databricks() else None)
    place = Place.of(shown)
    if on_spark and not settings.format and "/" not in shown and not place.exists():
        return Source("table")
    table = table_formats.table_near(place, []) if on_spark and not settings.format else None
    if table and table.root.path == place.path:
        return Source(table.format, place)
    source = Source.of_files(shown, settings.format)
    _check_start(source.files[0], source.format)
    return source


def _delta_input(settings: Settings) -> DeltaInput | None:
    """The Delta table that INPUT is, at its newest version or at that of --read-option versionAsOf."""
    if settings.format not in (None, "delta"):
        return None
    version = settings.read_option.get(VERSION_OPTION)
    if version is not None and not version.isdecimal():
        raise InvalidValueError(f"--read-option {VERSION_OPTION} must be a version's number, not {version!r}.")
    try:
        delta = DeltaInput.at(Place.of(settings.input), None if version is None else int(version), settings.time_zone)
    except (DistencError, ImportError, OSError):
        if settings.format and settings.engine == "spark":  # Spark may reach what Python cannot
            return None
        raise
    chooses_version = any(name != VERSION_OPTION and "asof" in name.lower() for name in settings.read_option)
    return replace(delta, version=None) if delta and chooses_version else delta


def _check_start(file: Place, format_: str) -> None:
    """Refuse a file whose first bytes show another format."""
    start = file.first_bytes(4)
    if start in _WORKBOOK_STARTS and not file.name.lower().endswith(".zip"):
        raise InvalidValueError(
            f"{file.url!r} is an Excel workbook or another archive, which distenc does not read. "
            "Save the sheet as CSV (in Excel, 'CSV UTF-8'), and pass that file."
        )
    if format_ == "parquet" and not start:
        raise footers.empty_file(file)
    if format_ == "parquet" and start != b"PAR1":
        raise InvalidValueError(
            f"{file.url!r} is not a Parquet file. Name its format with --format: csv or, with --engine spark, "
            "another such as json or orc."
        )
