"""Reading a Delta table without a JVM. The `deltalake` package reads its log, and our own tasks read its files."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from distenc import errors
from distenc.datafiles import folder_names, table_formats
from distenc.datafiles.pieces import ParquetInput
from distenc.errors import InvalidValueError
from distenc.stats.category_types import NAIVE, ZONED
from distenc.storage.places import Place

_COMMIT = re.compile(r"(\d{20})\.json")
#: The features of Delta's protocol that a reader of whole files honours. `_check_readable` looks into the last three.
_HONOURED = {
    *("timestampNtz", "typeWidening", "v2Checkpoint", "vacuumProtocolCheck"),
    *("columnMapping", "deletionVectors", "variantType"),
}


#: A `deltalake.DeltaTable`. The package is optional.
DeltaTable = Any


class Snapshot(NamedTuple):
    """The rows of a version."""

    #: From the oldest.
    files: list[Place]
    #: The partition columns, with a row for each file.
    partitions: pa.Table
    schema: pa.Schema


@dataclass(frozen=True)
class DeltaInput:
    """One version of a Delta table, or some of its partitions."""

    root: Place
    #: None if the folder does not tell, because a catalog holds the latest commits.
    version: int | None
    #: By partition column, the value that the rows must have, as a folder's name gives it.
    selection: dict[str, str | None]
    #: The zone of the program that wrote the table, if the user has given it.
    time_zone: str | None = None

    @classmethod
    def at(cls, place: Place, version: int | None = None, time_zone: str | None = None) -> DeltaInput | None:
        """The table at a place, by default as it is now. The place may also be a partition, such as table/day=1."""
        table = table_formats.table_near(place, [])
        if table is None or table.format != "delta":
            return None
        inner_path = (place if table.root.holds(place) else place.resolved()).path.removeprefix(table.root.path)
        if not all("=" in name for name in inner_path.split("/")[1:]):
            return None
        version = _latest_version(table.root) if version is None else version
        return cls(table.root, version, folder_names.values_in(inner_path), time_zone)

    def parquet(self) -> ParquetInput:
        """The version's files as one table, in the schema of its log."""
        return ParquetInput.in_schema(*self.snapshot)

    @cached_property
    def snapshot(self) -> Snapshot:
        """What the log says of the version. It raises if the files hold rows that do not count."""
        with explaining_errors(self.root, "read"):
            table = open_table(self.root, self.version)
            self._check_readable(table)
            schema = pa.schema((field.name, field.type) for field in pa.schema(table.schema().to_arrow()))
            files = pa.table(table.get_add_actions())
        files = files.drop_columns(list(set(files.column_names) - {"path", "modification_time", "partition"}))
        files = files.sort_by([("modification_time", "ascending"), ("path", "ascending")])
        partitions = {name: pc.struct_field(files["partition"], [name]) for name in table.metadata().partition_columns}
        is_selected = self._is_selected(partitions, len(files))
        places = [self._file(unquote(path)) for path in files["path"].filter(is_selected).to_pylist()]
        if self.selection and not places:
            errors.warn(f"The Delta table {self.root.url!r} has no rows with {self.selection}.")
        constants = {name: values.filter(is_selected) for name, values in partitions.items()}
        for name, values in constants.items():
            if values.type == ZONED:
                constants[name] = self._instants(name, values, {written[name] for written in table.partitions()})
        return Snapshot(places, pa.table(constants), schema)

    def _instants(self, name: str, values: pa.ChunkedArray, texts: set[str | None]) -> pa.ChunkedArray:
        """A partition column of timestamps, given the texts of its values in the log.

        `deltalake` takes a text without a zone for UTC. By the protocol it is in the writer's zone, which no log has.
        """
        local = [_typed(name, text, ZONED) for text in texts if text and not text.endswith("Z")]
        in_utc = {_typed(name, text, ZONED) for text in texts if text and text.endswith("Z")}
        is_local = pc.is_in(values, pa.array(local, ZONED))
        if not pc.any(is_local).as_py():
            return values
        cause = f"The Delta table {self.root.url!r} has the timestamps of its partition column {name!r} without a zone"
        if self.time_zone is None:
            raise InvalidValueError(f"{cause}. Give that of its writer, as in time_zone='UTC'.")
        try:
            instants = pc.assume_timezone(pc.if_else(is_local, values.cast(NAIVE), None), self.time_zone).cast(ZONED)
        except pa.ArrowInvalid as error:
            raise InvalidValueError(f"{cause}, and not all are times in {self.time_zone!r}: {error}") from error
        if not (in_utc.isdisjoint(local) or instants.equals(pc.if_else(is_local, values, None))):
            raise InvalidValueError(
                f"{cause} in some files, and with one in others. Read it with spark.read.format('delta'), and encode "
                "that frame."
            )
        return pc.coalesce(instants, values)

    def _check_readable(self, table: DeltaTable) -> None:
        features = set(table.protocol().reader_features or ())
        obstacles = [f"the feature {name}" for name in sorted(features - _HONOURED)]
        if table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none":
            obstacles.append("column mapping")
        if '"type":"variant"' in table.schema().to_json():
            obstacles.append("a variant column")
        if "deletionVectors" in features and any(batch.num_rows for batch in table.deletion_vectors()):
            obstacles.append("deletion vectors")
        if obstacles:
            raise InvalidValueError(
                f"{self.root.url!r} is a Delta table with {' and '.join(obstacles)}, which only Spark's own reader "
                "honours. Read it with spark.read.format('delta'), and encode that frame."
            )

    def _is_selected(self, partitions: dict[str, pa.ChunkedArray], files: int) -> pa.Array:
        """For each file, whether it has the selected values, given each partition column's value by file."""
        is_selected = pa.repeat(True, files)
        for name, text in self.selection.items():
            if name not in partitions:
                raise InvalidValueError(
                    f"{self.root.url!r} is a Delta table with the partition columns {list(partitions)}, and not "
                    f"{name!r}. Name the table's folder, or one of its partitions."
                )
            values = partitions[name]
            wanted = pa.array([_typed(name, text, values.type)])
            is_selected = pc.and_(is_selected, pc.is_in(values, wanted))
        return is_selected

    def _file(self, path: str) -> Place:
        """The file that the log names. A shallow clone names those of another table by their URLs."""
        return Place.of(path) if re.match(r"/|\w+:/", path) else self.root / path


def library(root: Place) -> Any:
    """The `deltalake` package, for the table in a folder."""
    try:
        import deltalake
    except ImportError as error:
        raise InvalidValueError(
            f"{root.url!r} is a Delta table, which needs the deltalake package. Install distenc[delta]."
        ) from error
    return deltalake


def location(root: Place) -> str:
    """What `deltalake` calls a table's folder."""
    if "%" in root.path:
        raise InvalidValueError(f"The path {root.url!r} holds a %, which deltalake takes for a code. Rename it.")
    return root.path if root.is_local else root.url


def open_table(root: Place, version: int | None = None) -> DeltaTable:
    """The table in a folder, by default of the newest version."""
    return library(root).DeltaTable(location(root), version=version)


@contextmanager
def explaining_errors(root: Place, verb: str) -> Iterator[None]:
    """Turn the library's errors within the block into ones that name the table."""
    delta_error = library(root).exceptions.DeltaError
    try:
        yield
    except Exception as error:
        if not (isinstance(error, delta_error) or type(error) is Exception):  # some of its errors have no class
            raise
        cause = " ".join(str(error).split())
        raise InvalidValueError(f"{root.url!r} is a Delta table, which deltalake cannot {verb}: {cause}") from error


def _latest_version(root: Place) -> int | None:
    log = root / "_delta_log"
    if (log / "_staged_commits").names() or (log / "_commits").names():
        return None
    return max((int(match[1]) for match in map(_COMMIT.fullmatch, log.names()) if match), default=None)


def _typed(name: str, text: str | None, type_: pa.DataType) -> pa.Scalar:
    """The value in a folder's name, in its column's type."""
    value = pa.scalar(text, pa.string())
    try:
        if pa.types.is_timestamp(type_) and text:  # its digits are compared, as `deltalake` reads them
            value = pa.scalar(text.removesuffix("Z")).cast(pa.timestamp("us"))
        return value.cast(type_)
    except pa.ArrowException as error:
        raise InvalidValueError(f"The partition column {name!r} holds {type_}, and {text!r} is none.") from error
