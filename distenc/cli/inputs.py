"""What INPUT is: its format, its files, and the columns that its folder names hold."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

from distenc.cli.settings import Settings
from distenc.errors import InvalidValueError
from distenc.files import Place

#: Lists the files of an output folder that is ours, and marks one that is complete.
LISTING, SUCCESS = "_DISTENC", "_SUCCESS"

#: Table formats whose folders also keep the Parquet files of deleted and replaced rows.
_LOGS = {"_delta_log": "delta", ".hoodie": "hudi"}
_CSV = re.compile(r".*\.(csv|tsv|txt)(\.(gz|bz2|xz|zip|zst|lz4))?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Source:
    format: str
    #: Only for Parquet and CSV. Other formats are Spark's to find.
    place: Place | None = None
    files: tuple[Place, ...] = ()

    def folder_columns(self, needed: list[str]) -> dict[str, list[str | None]]:
        """Each file's values from folders named NAME=VALUE. Those of INPUT's own path count only if needed."""
        root = self.place.path if self.place else ""
        above = {name: value for name, value in _pairs(root).items() if name in needed}
        by_file = [above | _pairs(file.path.removeprefix(root).rpartition("/")[0]) for file in self.files]
        names = dict.fromkeys(name for pairs in by_file for name in pairs)
        return {name: [pairs.get(name) for pairs in by_file] for name in names}


def is_path(settings: Settings) -> bool:
    return settings.format in (None, "parquet", "csv")


def format_of(name: str) -> str:
    return "csv" if _CSV.fullmatch(name) else "parquet"


def in_sequence(names: list[str]) -> list[str]:
    """part-2 comes before part-10."""
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def locate(settings: Settings) -> Source:
    shown, on_spark = settings.input, settings.engine == "spark"
    if settings.format and not is_path(settings):
        if not on_spark:
            raise InvalidValueError(f"--format {settings.format} needs --engine spark. Others read parquet and csv.")
        return Source(settings.format)
    place = Place.of(shown)
    if not place.exists():
        if on_spark and not settings.format and "/" not in shown:
            return Source("table")
        raise InvalidValueError(
            f"There is no file or folder {shown!r}." + " Wildcards are not expanded." * ("*" in shown)
        )
    names = place.files()
    if table := _table_around(place, names):
        root, format_ = table
        if on_spark and not settings.format and root.path == place.path:
            return Source(format_)
        raise InvalidValueError(
            f"{root.url!r} is a {format_.title()} table, whose plain files include deleted rows. Read that folder "
            f"with --engine spark --format {format_}, and choose rows with --where."
        )
    if LISTING in names and SUCCESS not in names:
        raise InvalidValueError(f"{shown!r} is the output of a job that has not finished. Run that job again.")
    files = [place / name for name in in_sequence(names) if not _is_hidden(name)] if not place.is_file() else [place]
    if not files:
        raise InvalidValueError(f"{shown!r} holds no data files. Even a day without rows needs one, for its columns.")
    format_ = settings.format or format_of(files[0].name)
    if format_ == "parquet" and files[0].fs.cat_file(files[0].path, start=0, end=4) != b"PAR1":
        raise InvalidValueError(f"{files[0].url!r} is not a Parquet file. Name its format with --format, such as csv.")
    return Source(format_, place, tuple(files))


def _table_around(place: Place, names: list[str]) -> tuple[Place, str] | None:
    for log, format_ in _LOGS.items():
        inside = (place / name.partition(f"/{log}/")[0] for name in names if f"/{log}/" in name)
        for folder in (place, *place.parents(), *inside):
            with suppress(OSError):  # a folder above may be closed to this user
                if (folder / log).exists():
                    return folder, format_
    return None


def _is_hidden(name: str) -> bool:
    return any(part.startswith(".") or (part.startswith("_") and "=" not in part) for part in name.split("/"))


def _pairs(path: str) -> dict[str, str | None]:
    pairs = (map(unquote, part.split("=", 1)) for part in path.split("/") if "=" in part)
    return {name: None if value == "__HIVE_DEFAULT_PARTITION__" else value for name, value in pairs}
