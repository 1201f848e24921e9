"""What INPUT is: its format, its files, and the columns that its folder names hold."""

from __future__ import annotations

import re
from dataclasses import dataclass
from urllib.parse import unquote

from distenc.cli import table_formats
from distenc.cli.settings import Settings
from distenc.errors import InvalidValueError
from distenc.storage.places import Place, is_on_databricks

#: The file that lists what distenc has written to an output folder.
LISTING = "_DISTENC"
#: The file that marks an output folder as complete.
SUCCESS = "_SUCCESS"

#: What stands for null in a folder named NAME=VALUE.
NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"
_CSV = re.compile(r".*\.(csv|tsv|txt)(\.(gz|bz2|xz|zip|zst|lz4))?", re.IGNORECASE | re.DOTALL)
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

    def folder_columns(self, needed: list[str]) -> dict[str, list[str | None]]:
        """Each file's values from folders named NAME=VALUE. Those of INPUT's own path count only if needed."""
        root = self.place.path if self.place else ""
        above = {name: value for name, value in _pairs(root).items() if name in needed}
        by_file = [above | _pairs(file.path.removeprefix(root).rpartition("/")[0]) for file in self.files]
        names = dict.fromkeys(name for pairs in by_file for name in pairs)
        return {name: [pairs.get(name) for pairs in by_file] for name in names}


def is_path(settings: Settings) -> bool:
    """Whether INPUT may be a file or folder that distenc lists itself."""
    return settings.format in (None, "parquet", "csv")


def format_of(name: str) -> str:
    """The format that a file's name suggests."""
    return "csv" if _CSV.fullmatch(name) else "parquet"


def in_sequence(names: list[str]) -> list[str]:
    """File names in their natural order, in which part-2 comes before part-10."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def locate(settings: Settings) -> Source:
    """Find a job's INPUT, and refuse one that could not be read whole."""
    shown = settings.input
    on_spark = settings.engine == "spark"
    if settings.format and not is_path(settings):
        if not on_spark:
            raise InvalidValueError(f"--format {settings.format} needs --engine spark. Others read parquet and csv.")
        return Source(settings.format, Place.of(shown) if shown.startswith("/dbfs/") and is_on_databricks() else None)
    place = Place.of(shown)
    if not place.exists():
        if on_spark and not settings.format and "/" not in shown:
            return Source("table")
        hint = " Wildcards are not expanded." if "*" in shown else ""
        raise InvalidValueError(f"There is no file or folder {shown!r}.{hint}")
    names = place.files()
    if table := table_formats.table_near(place, names):
        if on_spark and not settings.format and table.root.path == place.path:
            return Source(table.format, place)
        raise InvalidValueError(
            f"{table.root.url!r} is {table.described}, whose plain files include deleted rows. Read that folder "
            f"with --engine spark --format {table.format}, and choose rows with --where."
        )
    if LISTING in names and SUCCESS not in names:
        raise InvalidValueError(f"{shown!r} is the output of a job that has not finished. Run that job again.")
    files = [place] if place.is_file() else data_files(place, names)
    if not files:
        raise InvalidValueError(f"{shown!r} holds no data files. Even a day without rows needs one, for its columns.")
    format_ = settings.format or format_of(files[0].name)
    _check_start(files[0], format_)
    return Source(format_, place, tuple(files))


def data_files(folder: Place, names: list[str]) -> list[Place]:
    """Those of a folder's files that hold rows, in their sequence."""
    return [folder / name for name in in_sequence(names) if not table_formats.is_hidden(name)]


def unfit_for_folder(column: str, value: str | bytes) -> InvalidValueError:
    """The error for a value by which an output cannot be partitioned."""
    return InvalidValueError(
        f"Column {column!r} holds {value!r}, which as a folder's name would be read back as null. Replace that "
        "value, or take the column out of --partition-by."
    )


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


def _pairs(path: str) -> dict[str, str | None]:
    """The values in those of a path's folders that are named NAME=VALUE."""
    pairs = (map(unquote, part.split("=", 1)) for part in path.split("/") if "=" in part)
    return {name: None if value == NULL_FOLDER else value for name, value in pairs}
