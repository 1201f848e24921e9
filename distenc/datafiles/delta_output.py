"""An output that is a Delta table. It holds the rows of many batches, and an update replaces its own in one commit.

A fit or a transform replaces all rows, since earlier batches' outputs do not belong with those of a new fit.

The workers write a draft of Parquet beside the table, as for any output. The driver then streams that to `deltalake`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from distenc.datafiles import delta_input, lineage, parts, table_formats
from distenc.datafiles.lineage import Lineage
from distenc.datafiles.listing import data_files
from distenc.datafiles.outputs import Output, Writer
from distenc.datafiles.pieces import ParquetInput
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.stats.arrow_columns import decoded
from distenc.stats.category_types import NAIVE, ZONED, kind_of

#: The first partition column. It holds the batch id, and null for the rows of a fit or a transform.
BATCH_COLUMN = "distenc_batch"
#: What Delta has in place of the types that it lacks.
_NEAREST_TYPES = {
    pa.null(): pa.string(),
    pa.float16(): pa.float32(),
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20),
}


class DeltaOutput(Output):
    """The rows of one batch in a Delta table."""

    def __init__(
        self, path: str, job: str, *, batch_id: str | None, partition_by: Sequence[str], overwrite: bool
    ) -> None:
        super().__init__(path, job, format_="parquet", partition_by=[], overwrite=overwrite)
        self._batch_id = batch_id
        self._partition_columns = [BATCH_COLUMN, *partition_by]
        self._lineage: Lineage = {}

    def check(self) -> list[str]:
        """Refuse a place that holds anything but such a table. An update may always replace its batch's rows.

        No files are returned, since the table's log says which ones a commit replaces.
        """
        delta_input.library(self._place)
        delta_input.location(self._place)
        self._check_not_hidden()
        table = self._table()
        if table is None:
            names = (name for name in self._place.names() if not name.startswith(f"{BATCH_COLUMN}="))
            if self._place.is_file() or not all(map(table_formats.is_hidden, names)):
                raise InvalidValueError(f"{self._shown!r} exists, and is no Delta table. Choose another output.")
            return []
        present = table.metadata().partition_columns
        if BATCH_COLUMN not in present:
            raise InvalidValueError(
                f"{self._shown!r} is a Delta table that distenc did not make: it has no partition column "
                f"{BATCH_COLUMN!r}. Choose another output."
            )
        if present != self._partition_columns:
            raise InvalidValueError(f"{self._shown!r} is partitioned by {present[1:]}. Give those as partition_by.")
        if self._batch_id is None:
            self._check_may_replace()
        return []

    def is_written(self) -> bool:
        return any(entry["batch_id"] == self._batch_id for entry in lineage.read(self._place))

    def write_draft(self, writer: Writer, origin: Lineage | None = None) -> None:
        super().write_draft(writer)
        self._lineage = origin or {}

    def _put_in_place(self, old: list[str]) -> None:
        files = data_files(self._draft, self._draft.files()) if not self._draft.is_file() else [self._draft]
        draft = ParquetInput.of(files)
        schema = self._schema_for(draft)
        failures: list[Exception] = []

        def batches() -> Iterator[pa.RecordBatch]:
            try:
                for part in draft.tables():
                    yield from self._conformed(part, schema).to_batches()
            except Exception as error:  # on its way through the library, it would lose its class
                failures.append(error)
                raise

        try:
            self._commit(pa.RecordBatchReader.from_batches(schema, batches()))
        finally:
            if failures:
                raise failures[0]
        lineage.write_for_batch(self._place, self._batch_id, self._lineage)

    def _commit(self, rows: pa.RecordBatchReader) -> None:
        """Put these rows in place of those that the table has of the batch or, without a batch, of all."""
        settings = {"schema_mode": "overwrite"}
        if self._batch_id is not None:
            quoted_id = self._batch_id.replace("'", "''")
            settings = {"schema_mode": "merge", "predicate": f"{BATCH_COLUMN} = '{quoted_id}'"}
        with delta_input.explaining_errors(self._place, "write"):
            write = delta_input.library(self._place).write_deltalake
            location = delta_input.location(self._place)
            write(location, rows, partition_by=self._partition_columns, mode="overwrite", **settings)

    def _table(self) -> delta_input.DeltaTable | None:
        """The table as it is now, if it has had its first commit."""
        if not any(name.endswith(".json") for name in (self._place / "_delta_log").names()):
            return None
        with delta_input.explaining_errors(self._place, "read"):
            return delta_input.open_table(self._place)

    def _schema_for(self, draft: ParquetInput) -> pa.Schema:
        """The schema in which a draft is written. `deltalake` would cast to the table's types, even with a loss."""
        table = None if self._batch_id is None else self._table()
        held = {field.name: field.type for field in pa.schema(table.schema().to_arrow())} if table else {}
        types = {}
        for field in draft.schema:
            type_ = _nearest_type(field.type)
            is_guessed = field.name in draft.blank and kind_of(type_) == "text"
            if is_guessed and field.name not in (*held, *self._partition_columns):
                continue  # a later batch that has values will give the column its type
            types[field.name] = held.get(field.name, type_)
            if field.name not in draft.blank and not _holds(types[field.name], type_):
                raise self._other_type(field.name, type_, types[field.name])
        return pa.schema(types | {BATCH_COLUMN: pa.string()})

    def _conformed(self, part: pa.Table, schema: pa.Schema) -> pa.Table:
        def column(field: pa.Field) -> pa.ChunkedArray | pa.Array:
            if field.name == BATCH_COLUMN:
                return pa.repeat(pa.scalar(self._batch_id, pa.string()), len(part))
            values = decoded(part[field.name])
            if values.null_count == len(values):
                return pa.nulls(len(values), field.type)
            try:
                return pc.cast(values, options=pc.CastOptions(field.type, allow_time_truncate=True))
            except pa.ArrowException as error:
                raise self._other_type(field.name, values.type, field.type) from error

        conformed = pa.table(list(map(column, schema)), schema=schema)
        for name in self._partition_columns:
            parts.check_folder_names(name, conformed[name])
        return conformed

    def _other_type(self, name: str, type_: pa.DataType, table_type: pa.DataType) -> InvalidTypeError:
        return InvalidTypeError(
            f"Column {name!r} holds {type_}, which does not fit the {table_type} that it has in the Delta table "
            f"{self._shown!r}. Cast it, or choose another output."
        )


def _nearest_type(type_: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(type_):
        return _nearest_type(type_.value_type)
    if pa.types.is_timestamp(type_):
        return ZONED if type_.tz else NAIVE
    return _NEAREST_TYPES.get(type_, type_)


def _holds(table_type: pa.DataType, type_: pa.DataType) -> bool:
    """Whether a table's column can take values of a type. The cast still checks that each number fits."""
    if type_ == pa.null():
        return True
    if pa.types.is_struct(type_) and pa.types.is_struct(table_type):
        held = {field.name: field.type for field in table_type}
        return all(field.name in held and _holds(held[field.name], field.type) for field in type_)
    if type_.num_fields or table_type.num_fields:  # a list or a map has one field, for its entries
        are_alike = type_.num_fields == table_type.num_fields == 1
        return are_alike and _holds(table_type.field(0).type, type_.field(0).type)
    if pa.types.is_floating(type_) and pa.types.is_floating(table_type):
        return bool(type_.bit_width <= table_type.bit_width)
    kinds = {kind_of(table_type), kind_of(type_)}
    return len(kinds) == 1 or kinds == {"integers", "floats"}
