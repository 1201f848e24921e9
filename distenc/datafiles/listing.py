"""Which files of a folder hold its rows, in which sequence, and in which format."""

from __future__ import annotations

import os
import re

from distenc.datafiles import commit_records, table_formats
from distenc.errors import InvalidValueError
from distenc.storage.places import FOLDER_MARKER, Place

#: The file that marks a folder as an output of distenc.
MARKER = "_DISTENC"
#: The file that marks an output folder as complete.
SUCCESS = "_SUCCESS"

_CSV = re.compile(r".*\.(csv|tsv|txt)(\.(gz|bz2|xz|zip|zst|lz4))?", re.IGNORECASE | re.DOTALL)
#: How other programs than Hadoop end the name of a file that they are still writing.
_UNFINISHED = re.compile(r"\.(tmp|inprogress(\.[\w-]+)?|partial|filepart|crdownload)$")


def format_of(name: str) -> str:
    """The format that a file's name suggests."""
    return "csv" if _CSV.fullmatch(name) else "parquet"


def data_files(folder: Place, names: list[str] | None = None) -> list[Place]:
    """The files that hold a folder's rows, or those among some names. part-2 comes before part-10."""
    visible = (name for name in (folder.files() if names is None else names) if not table_formats.is_hidden(name))
    in_sequence = sorted(visible, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    return [folder / name for name in in_sequence]


def input_files(place: Place, shown: str) -> list[Place]:
    """The committed data files of an input. It raises unless the input is complete, and is no part of a table."""
    place.check_bucket()
    names, links = _walk(place) if place.is_local else (place.files(), [])
    for part, names_in_part in [(place, names), *((link, []) for link in links)]:
        if table := table_formats.table_near(part, names_in_part):
            raise table.refusal()
    if not place.exists():
        hint = " Wildcards are not expanded." if "*" in shown else ""
        raise InvalidValueError(f"There is no file or folder {shown!r}.{hint}")
    if not names and place.is_file():
        return [place]
    if MARKER in names and SUCCESS not in names:
        raise InvalidValueError(f"{shown!r} is the output of a job that has not finished. Run that job again.")
    uncommitted = commit_records.uncommitted(place, names, links)
    files = data_files(place, [name for name in names if name not in uncommitted])
    if not files:
        raise InvalidValueError(
            f"{shown!r} holds no data files{' that are committed' if uncommitted else ''}. Even a day without rows "
            "needs one, for its columns."
        )
    if unfinished := next((file for file in files if _UNFINISHED.search(file.name)), None):
        raise InvalidValueError(
            f"By its name, {unfinished.url!r} is still being written. Wait for its writer, or delete or rename it."
        )
    if links:
        _check_no_file_twice(files)
    return files


def _walk(folder: Place) -> tuple[list[str], list[Place]]:
    """The paths of all files in a local folder, also behind links, and those links. fsspec would not follow them."""
    names: list[str] = []
    links: list[Place] = []

    def visit(path: str, real_paths_above: list[str]) -> None:
        real_path = os.path.realpath(f"{folder.path}/{path}")
        if real_path in real_paths_above:
            raise InvalidValueError(f"The link {(folder / path).url!r} leads to a folder that holds it. Delete it.")
        for entry in list(os.scandir(real_path)):
            name = path + entry.name
            if entry.is_symlink() and table_formats.is_hidden(name):
                continue
            if entry.is_symlink():
                links.append(folder / name)
            if entry.is_dir():
                visit(f"{name}/", [*real_paths_above, real_path])
            elif not name.endswith(FOLDER_MARKER):  # a copy of a bucket has those too
                names.append(name)

    if os.path.isdir(folder.path):
        visit("", [])
    return sorted(names), links


def _check_no_file_twice(files: list[Place]) -> None:
    by_real_path: dict[str, Place] = {}
    for file in files:
        first = by_real_path.setdefault(os.path.realpath(file.path), file)
        if first is not file:
            raise InvalidValueError(
                f"{first.url!r} and {file.url!r} are the same file, so its rows would count twice. Delete the link."
            )
