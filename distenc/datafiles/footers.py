"""What a Parquet file says of itself."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.parquet as pq

from distenc.datafiles.nested_types import with_leaves
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.stats.category_types import ZONED
from distenc.storage.places import Place

#: What stores call the time or the tag that changes when a file is written again.
_VERSION_FIELDS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created")
#: In smaller row groups, each one's dictionary would cost more than it saves.
FEWEST_ROWS_FOR_DICTIONARY = 10_000
#: Writers give up on a dictionary when it has about this number of bytes, and store the other values as they are.
_DICTIONARY_BYTES = 1 << 20
_BYTES_PER_CODE = 2
#: Where Spark notes its schema in a footer.
SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
#: From Spark 3 on, a file in the old calendar has one of these notes.
_OLD_CALENDAR_MARKS = {b"org.apache.spark.legacyDateTime", b"org.apache.spark.legacyINT96"}


@dataclass(frozen=True)
class PinnedFile:
    """A Parquet file as it was when it was listed. A read of it in any other state is an error."""

    place: Place
    #: Its size, and its time or tag.
    stamp: tuple[str, ...]

    @classmethod
    def of(cls, place: Place) -> PinnedFile:
        place.fs.invalidate_cache(place.path)
        try:
            facts = place.fs.info(place.path)
        except FileNotFoundError:
            raise InvalidValueError(
                f"The file {place.url!r} is gone, or this machine cannot reach it. The input must stay as it is "
                "during a job, and be the same on all machines."
            ) from None
        version = next((facts[name] for name in _VERSION_FIELDS if name in facts), None)
        return cls(place, (str(facts["size"]), str(version)))

    def check_unchanged(self) -> None:
        if PinnedFile.of(self.place).stamp != self.stamp:
            raise InvalidValueError(
                f"The file {self.place.url!r} has changed since it was listed. The input must stay as it is during a "
                "job, and be the same on all machines."
            )

    @contextmanager
    def opened(self, as_dictionaries: Collection[str] = ()) -> Iterator[pq.ParquetFile]:
        """The file, open for reading. It is checked after the read, since it may also change during that."""
        place = self.place
        try:
            with pq.ParquetFile(
                place.path,
                filesystem=place.fs,
                coerce_int96_timestamp_unit="us",
                read_dictionary=list(as_dictionaries),
                pre_buffer=not place.is_local,
            ) as file:
                yield file
        except pa.ArrowInvalid as error:
            if self.stamp[0] == "0":
                raise empty_file(place) from error
            raise InvalidValueError(
                f"{place.url!r} is damaged, or is not Parquet. Mend it, or move it away."
            ) from error
        except pa.ArrowNotImplementedError as error:
            raise InvalidTypeError(
                f"{place.url!r} has a column that Arrow cannot read ({error}). Write it as text or 64-bit numbers."
            ) from error
        finally:
            self.check_unchanged()


@dataclass(frozen=True)
class Footer:
    """One file's columns and sizes."""

    file: PinnedFile
    schema: pa.Schema
    #: The rows of each row group.
    sizes: list[int]
    #: The columns without any value. Their types say little, since a writer such as pandas has to guess them.
    blank: frozenset[str]
    #: The columns that are known to have no null.
    complete: frozenset[str]
    #: The columns of text or bytes that are best read as dictionaries, because the file stores them so.
    dictionaries: frozenset[str]
    #: What the file's writer has noted in it.
    metadata: dict[bytes, bytes]

    @cached_property
    def filled(self) -> frozenset[str]:
        """The columns that have a value."""
        return frozenset(self.schema.names) - self.blank

    @property
    def has_old_calendar(self) -> bool:
        """Whether old dates and times are in the Julian calendar and local mean time, as Spark 2 wrote them."""
        release = self.metadata.get(b"org.apache.spark.version", b"2." if SPARK_SCHEMA in self.metadata else b"")
        return release.startswith(b"2.") or not _OLD_CALENDAR_MARKS.isdisjoint(self.metadata)


def empty_file(file: Place) -> InvalidValueError:
    """The error for a file of zero bytes."""
    return InvalidValueError(
        f"{file.url!r} is empty: it has zero bytes. Write it again or, if it has no rows, delete it."
    )


def is_text(type_: pa.DataType) -> bool:
    """Whether a type is one of those of text and bytes that Arrow can also read as a dictionary."""
    return type_ in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def read(place: Place) -> Footer:
    file = PinnedFile.of(place)
    with file.opened() as parquet:
        # The field b of a struct a has the same path as a column named "a.b", but another name.
        flat = {column.name: position for position, column in enumerate(parquet.schema) if column.name == column.path}
        schema = _schema_of(parquet)
        groups = [parquet.metadata.row_group(number) for number in range(parquet.num_row_groups)]
        metadata = parquet.metadata.metadata or {}
    size = sum(group.num_rows for group in groups)
    nulls = {name: _count_nulls(position, groups) for name, position in flat.items()}
    blank = frozenset(
        field.name for field in schema if field.type == pa.null() or not size or nulls.get(field.name) == size
    )
    complete = frozenset(name for name, count in nulls.items() if count == 0)
    texts = (field.name for field in schema if is_text(field.type) and field.name not in blank)
    dictionaries = (name for name in texts if all(_is_dictionary(group, flat[name]) for group in groups))
    metadata.pop(b"ARROW:schema", None)
    return Footer(
        file, schema, [group.num_rows for group in groups], blank, complete, frozenset(dictionaries), metadata
    )


def read_all(files: Sequence[Place]) -> list[Footer]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(read, files))


def count_rows(files: Sequence[Place]) -> int:
    return sum(sum(footer.sizes) for footer in read_all(files))


def _schema_of(parquet: pq.ParquetFile) -> pa.Schema:
    """A file's schema, in which INT96 timestamps have a zone. Spark and Hive mean them as instants."""
    timestamps = (
        leaf for leaf in parquet.schema if leaf.physical_type == "INT96" or leaf.logical_type.type == "TIMESTAMP"
    )
    are_instants = (leaf.physical_type == "INT96" for leaf in timestamps)

    def type_of(field: pa.Field) -> pa.DataType:
        zoned = with_leaves(
            field.type, lambda leaf: ZONED if pa.types.is_timestamp(leaf) and next(are_instants) else leaf
        )
        has_changed = zoned != with_leaves(field.type, lambda leaf: leaf)
        return zoned if has_changed else field.type

    return pa.schema([(field.name, type_of(field)) for field in parquet.schema_arrow])


def _count_nulls(position: int, groups: Sequence[pq.RowGroupMetaData]) -> int | None:
    """The number of nulls in a column that is not nested, if the footer tells it."""
    by_group = (group.column(position).statistics for group in groups if group.num_rows)
    counts = [statistics and statistics.null_count for statistics in by_group]
    return None if None in counts else sum(counts)


def _is_dictionary(group: pq.RowGroupMetaData, position: int) -> bool:
    """Whether a row group has nearly all of a column as codes. Arrow would have to hash any other values."""
    chunk = group.column(position)
    is_small = chunk.total_uncompressed_size <= _DICTIONARY_BYTES + _BYTES_PER_CODE * group.num_rows
    return bool(chunk.has_dictionary_page and is_small and group.num_rows >= FEWEST_ROWS_FOR_DICTIONARY)
