"""The one schema in which several Parquet files are read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import pyarrow as pa

from distenc.datafiles.footers import Footer
from distenc.datafiles.nested_types import with_leaves
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.spec.schema import check_present
from distenc.stats.category_types import category_type, is_view


def common_schema(footers: Sequence[Footer], type_of_blank: Callable[[pa.Field], pa.DataType]) -> pa.Schema:
    """A schema that holds the columns of all files. `type_of_blank` decides for those that are blank in all."""
    check_names([footer.schema for footer in footers])
    first_fields: dict[str, pa.Field] = {}
    files_by_type: defaultdict[str, dict[str, Footer]] = defaultdict(dict)
    for footer in footers:
        for field in footer.schema:
            first_fields.setdefault(field.name, field)
            if field.name not in footer.blank:
                files_by_type[field.name].setdefault(str(field.type), footer)
    has_several_groups = sum(len(footer.sizes) for footer in footers) > 1

    def type_of(name: str) -> pa.DataType:
        files = files_by_type[name].values()
        if not files:
            return type_of_blank(first_fields[name])
        return _common_type(name, files) if has_several_groups else next(iter(files)).schema.field(name).type

    return pa.schema([(name, type_of(name)) for name in first_fields])


def check_names(schemas: Sequence[pa.Schema]) -> None:
    """Refuse a file that has a column twice, and files that have one in different letter case."""
    headers = {tuple(schema.names) for schema in schemas}
    names = frozenset().union(*headers)
    for header in headers:
        check_present(header, header, ignore_case=False, holder="file")
        spelt = {name.casefold(): name for name in header}
        for name in names.difference(header):
            if other := spelt.get(name.casefold()):
                raise InvalidValueError(f"Some files have the column {name!r}, and others {other!r}. Rename one.")


def _common_type(name: str, files: Collection[Footer]) -> pa.DataType:
    """The type that holds a column's values in some files: in their spelling if that can be, or else a plain one."""
    types = [file.schema.field(name).type for file in files]
    for spelt in (map(_with_wide_codes, types), (with_leaves(type_, _plain) for type_ in types)):
        with suppress(pa.ArrowException):
            schemas = [pa.schema([(name, type_)]) for type_ in spelt]
            return pa.unify_schemas(schemas, promote_options="permissive").field(name).type
    held = ", and ".join(f"{type_} in {file.file.place.url!r}" for type_, file in zip(types, files, strict=True))
    raise InvalidTypeError(f"The files cannot be read as one table: column {name!r} holds {held}. Rewrite some.")


def _with_wide_codes(type_: pa.DataType) -> pa.DataType:
    """A dictionary with room for the values of all files. pandas writes the narrowest codes that one file needs."""
    return pa.dictionary(pa.int32(), type_.value_type, type_.ordered) if pa.types.is_dictionary(type_) else type_


def _plain(type_: pa.DataType) -> pa.DataType:
    """A type without what writers choose freely: a dictionary, a view, or the zone in which instants are shown.

    A date becomes its midnight, which is how pandas writes dates.
    """
    if pa.types.is_dictionary(type_):
        return _plain(type_.value_type)
    if is_view(type_):
        return category_type(type_)
    if pa.types.is_timestamp(type_) and type_.tz:
        return pa.timestamp(type_.unit, "UTC")
    return pa.timestamp("ms") if pa.types.is_date(type_) else type_
