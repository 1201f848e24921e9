"""What an output folder says of itself: which files distenc wrote there, and their lineage.

Polars reads every file of a folder that is not empty, hidden or not. So in a folder of Parquet, `_DISTENC` is empty,
and the notes are in the footer of `_DISTENC.parquet`: a file without rows, beside the first data file, in its schema.
Other formats, and release 0.2, have the list of files as JSON in `_DISTENC`, and the lineage in `_DISTENC_LINEAGE`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress

import pyarrow.parquet as pq

from distenc.datafiles import footers
from distenc.datafiles.footers import PinnedFile
from distenc.datafiles.listing import MARKER, SUCCESS, data_files
from distenc.storage.places import Place

#: The entry of a Parquet footer that holds a lineage.
LINEAGE_ENTRY = b"distenc.lineage"
_FILES_ENTRY = b"distenc.files"
_PARQUET_NOTES = f"{MARKER}.parquet"
_PLAIN_LINEAGE = f"{MARKER}_LINEAGE"


def write(folder: Place, format_: str, lineage: bytes) -> None:
    """Add the notes to a folder that has all its data files."""
    (folder / SUCCESS).write(b"")
    (folder / MARKER).write(b"")
    if format_ != "parquet":
        if lineage:
            (folder / _PLAIN_LINEAGE).write(lineage)
        write_plain_list(folder, folder.files())
        return
    for name in folder.files():
        if name.endswith(".crc"):  # Spark's checksums, which Polars would read too
            (folder / name).unlink()
    if files := data_files(folder):
        notes = files[0].parents()[0] / _PARQUET_NOTES
        names = [*folder.files(), notes.path.removeprefix(f"{folder.path}/")]
        _write_without_rows(notes, files[0], {_FILES_ENTRY: json.dumps(names).encode(), LINEAGE_ENTRY: lineage})


def write_plain_list(folder: Place, names: Sequence[str]) -> None:
    """Note that distenc wrote these files, in a way that needs no other file."""
    (folder / MARKER).write(json.dumps(list(names)).encode())


def own_files(folder: Place, names: Sequence[str]) -> set[str]:
    """The files that distenc wrote as an output in a folder, given the names of all its files."""
    if MARKER not in names:
        return set()
    own = {MARKER, SUCCESS}
    with suppress(ValueError):  # the file is empty, or was cut short
        return own.union(json.loads((folder / MARKER).read()))
    return own.union(json.loads(_parquet_notes(folder, names).get(_FILES_ENTRY, b"[]")))


def files_of_partitions(folder: Place, names: Sequence[str]) -> set[str]:
    """The files of the outputs that are partitions of a folder, as the days that were added to a history are."""
    inner = set()
    for prefix in (name.removesuffix(MARKER) for name in names if re.fullmatch(f"([^/]*=[^/]*/)+{MARKER}", name)):
        within = [name.removeprefix(prefix) for name in names if name.startswith(prefix)]
        inner |= {prefix + name for name in own_files(folder / prefix.rstrip("/"), within)}
    return inner


def lineage_of(folder: Place) -> bytes:
    """The lineage of an output folder. It is empty if there is none."""
    if (folder / _PLAIN_LINEAGE).exists():
        return (folder / _PLAIN_LINEAGE).read()
    if not (folder / MARKER).exists():
        return b""
    return _parquet_notes(folder, folder.files()).get(LINEAGE_ENTRY, b"")


def _parquet_notes(folder: Place, names: Sequence[str]) -> dict[bytes, bytes]:
    """The footer entries of the notes that list their own path. Any others are those of an output within this one."""
    for name in names:
        if name.rpartition("/")[2] == _PARQUET_NOTES:
            entries = footers.read(folder / name).metadata
            if name in json.loads(entries.get(_FILES_ENTRY, b"[]")):
                return entries
    return {}


def _write_without_rows(file: Place, template: Place, entries: dict[bytes, bytes]) -> None:
    """Write a file that has the columns of another file, and these entries in its footer."""
    with PinnedFile.of(template).opened() as parquet:
        schema = parquet.schema_arrow.with_metadata(entries)
        has_int96 = any(leaf.physical_type == "INT96" for leaf in parquet.schema)
    with file.opened_for_writing() as sink:
        pq.write_table(schema.empty_table(), sink, use_deprecated_int96_timestamps=has_int96)
