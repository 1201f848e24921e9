"""Recognising the folders of table formats, whose own log says which of their files count."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from distenc.datafiles.commit_records import STREAM_LOG
from distenc.errors import InvalidValueError
from distenc.storage.places import Place

#: The folder that holds each format's log.
_LOGS = {"_delta_log": "delta", ".hoodie": "hudi", "metadata": "iceberg"}


@dataclass(frozen=True)
class TableFolder:
    """The folder of a table, and Spark's name for its format."""

    root: Place
    format: str

    @property
    def described(self) -> str:
        return f"{'an' if self.format == 'iceberg' else 'a'} {self.format.title()} table"

    def refusal(self) -> InvalidValueError:
        """The error for reading the table's files as plain ones."""
        remedy = f"Read it with spark.read.format({self.format!r}), and encode that frame."
        if self.format == "delta":
            remedy = "Name that folder or one of its partitions, as a Delta table."
        return InvalidValueError(
            f"{self.root.url!r} is {self.described}, whose plain files include deleted rows. {remedy}"
        )


def table_near(place: Place, files: list[str]) -> TableFolder | None:
    """The table that a place is, lies in, leads to by a link, or holds among its `files`."""
    around = {folder.path: folder for near in (place, place.resolved()) for folder in (near, *near.parents())}
    for log, format_ in _LOGS.items():
        inside = dict.fromkeys(name.partition(f"/{log}/")[0] for name in files if f"/{log}/" in name)
        for folder in (*around.values(), *(place / name for name in inside)):
            if _has_log(folder, log):
                return TableFolder(folder, format_)
    return None


def table_that_would_hide(place: Place) -> TableFolder | None:
    """The table whose readers would pass over new files at this place, although they look like its own."""
    for folder in place.parents():
        for log, format_ in (_LOGS | {STREAM_LOG: "streaming"}).items():
            if not is_hidden(place.path.removeprefix(f"{folder.path}/")) and _has_log(folder, log):
                return TableFolder(folder, format_)
    return None


def is_hidden(path: str) -> bool:
    """Whether readers of a folder leave out this path within it, as Spark does."""
    return any(
        part.startswith(".") or (part.startswith("_") and "=" not in part) or part.endswith("._COPYING_")
        for part in path.split("/")
    )


def _has_log(folder: Place, log: str) -> bool:
    with suppress(OSError):  # a folder above may be closed to this user
        if log == "metadata":  # any folder may have that name
            return any(name.endswith(".metadata.json") for name in (folder / log).names())
        return (folder / log).exists()
    return False
