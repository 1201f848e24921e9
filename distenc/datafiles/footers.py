"""What Parquet files say of themselves, and the one schema in which several are read."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa
import pyarrow.parquet as pq

from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.stats.category_types import ZONED
from distenc.storage.places import Place

#: What stores call the time or the tag that changes when a file is written again.
_VERSION_FIELDS = ("ETag", "etag", "generation", "mtime", "LastModified", "last_modified", "created")
#: In smaller row groups, each one's dictionary would cost more than it saves.
FEWEST_ROWS_FOR_DICTIONARY = 10_000
#: Writers give up on a dictionary when it has about so many bytes, and store the remaining values as they are.
_DICTIONARY_BYTES = 1 << 20
_BYTES_PER_CODE = 2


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
    #: The columns of text or bytes that are best read as dictionaries, because the file stores them so.
    dictionaries: frozenset[str]
    #: What the file's writer has noted in it.
    metadata: dict[bytes, bytes]

    @cached_property
    def filled(self) -> frozenset[str]:
        """The columns that have a value."""
        return frozenset(self.schema.names) - self.blank


def is_text(type_: pa.DataType) -> bool:
    """Whether a type is one of those of text and bytes that Arrow can also read as a dictionary."""
    return type_ in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def read(place: Place) -> Footer:
    file = PinnedFile.of(place)
    with file.opened() as parquet:
        # The field b of a struct a has the same path as a column named "a.b", but another name.
        flat = {column.name: position for position, column in enumerate(parquet.schema) if column.name == column.path}
        # Spark means its INT96 timestamps as instants.
        instants = {name for name, position in flat.items() if parquet.schema.column(position).physical_type == "INT96"}
        schema = pa.schema(
            (field.name, ZONED if field.name in instants else field.type) for field in parquet.schema_arrow
        )
        groups = [parquet.metadata.row_group(number) for number in range(parquet.num_row_groups)]
        metadata = parquet.metadata.metadata or {}
    blank = frozenset(field.name for field in schema if _is_blank(field, flat.get(field.name), groups))
    texts = (field.name for field in schema if is_text(field.type) and field.name not in blank)
    dictionaries = (name for name in texts if all(_is_dictionary(group, flat[name]) for group in groups))
    metadata.pop(b"ARROW:schema", None)
    return Footer(file, schema, [group.num_rows for group in groups], blank, frozenset(dictionaries), metadata)


def read_all(files: Sequence[Place]) -> list[Footer]:
    with ThreadPoolExecutor() as pool:
        return list(pool.map(read, files))


def count_rows(files: Sequence[Place]) -> int:
    return sum(sum(footer.sizes) for footer in read_all(files))


def common_schema(footers: Sequence[Footer], type_of_blank: Callable[[pa.Field], pa.DataType]) -> pa.Schema:
    """A schema that holds the columns of all files. `type_of_blank` decides for those that are blank in all."""
    has_several_groups = sum(len(footer.sizes) for footer in footers) > 1
    schemas = list(map(_without_guesses, footers))
    try:
        schema = pa.unify_schemas(
            _with_joinable_dictionaries(schemas) if has_several_groups else schemas, promote_options="permissive"
        )
    except pa.ArrowException as error:
        raise InvalidTypeError(f"The files' columns cannot be read as one table: {error}. Rewrite some.") from error
    check_spelling([footer.schema for footer in footers])
    guesses = {name: footer.schema.field(name) for footer in reversed(footers) for name in footer.blank}
    return pa.schema(
        (field.name, type_of_blank(guesses[field.name]) if field.type == pa.null() else field.type) for field in schema
    )


def _is_blank(field: pa.Field, position: int | None, groups: Sequence[pq.RowGroupMetaData]) -> bool:
    """Whether the footer shows that a column has no value. A nested one has no `position`."""

    def has_only_nulls(group: pq.RowGroupMetaData) -> bool:
        statistics = None if position is None else group.column(position).statistics
        return statistics is not None and statistics.null_count == group.num_rows

    return field.type == pa.null() or all(has_only_nulls(group) for group in groups if group.num_rows)


def _is_dictionary(group: pq.RowGroupMetaData, position: int) -> bool:
    """Whether a row group has nearly all of a column as codes. Arrow would have to hash any other values."""
    chunk = group.column(position)
    is_small = chunk.total_uncompressed_size <= _DICTIONARY_BYTES + _BYTES_PER_CODE * group.num_rows
    return bool(chunk.has_dictionary_page and is_small and group.num_rows >= FEWEST_ROWS_FOR_DICTIONARY)


def _without_guesses(footer: Footer) -> pa.Schema:
    """A file's schema, with the null type for each blank column."""
    return pa.schema(field.with_type(pa.null()) if field.name in footer.blank else field for field in footer.schema)


def _with_joinable_dictionaries(schemas: Sequence[pa.Schema]) -> list[pa.Schema]:
    """The same schemas, with codes wide enough for the values of all files. pandas writes the narrowest that one needs.

    A column that is no dictionary in some file becomes none in any.
    """
    fields = [field for schema in schemas for field in schema if field.type != pa.null()]
    plain_names = {field.name for field in fields if not pa.types.is_dictionary(field.type)}

    def joinable(field: pa.Field) -> pa.Field:
        if not pa.types.is_dictionary(field.type):
            return field
        if field.name in plain_names:
            return field.with_type(field.type.value_type)
        return field.with_type(pa.dictionary(pa.int32(), field.type.value_type, field.type.ordered))

    return [pa.schema(map(joinable, schema)) for schema in schemas]


def check_spelling(schemas: Sequence[pa.Schema]) -> None:
    """Refuse files that have one column in different letter case, which would be read as two half-empty ones."""
    headers = {frozenset(schema.names) for schema in schemas}
    names = frozenset().union(*headers)
    for header in headers:
        spelt = {name.casefold(): name for name in header}
        for name in names - header:
            if other := spelt.get(name.casefold()):
                raise InvalidValueError(f"Some files have the column {name!r}, and others {other!r}. Rename one.")
