"""An output that is a Delta table. It holds the rows of many batches, and an update replaces its own in one commit.

A fit or a transform replaces all rows, since earlier batches' outputs do not belong with those of a new fit.

The workers write a draft of Parquet beside the table, as for any output. The driver then streams that to `deltalake`.
"""

from __future__ import annotations

import datetime
import itertools
from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from distenc.datafiles import delta_input, delta_types, folder_names, lineage, parts, table_formats
from distenc.datafiles.delta_input import DeltaInput, DeltaTable
from distenc.datafiles.lineage import Lineage
from distenc.datafiles.outputs import Output, RowCount
from distenc.datafiles.pieces import ParquetInput
from distenc.datafiles.writers import Writer
from distenc.errors import ConcurrentSaveError, InvalidTypeError, InvalidValueError
from distenc.stats.arrow_columns import decoded
from distenc.stats.category_types import kind_of

#: The first partition column. It holds the batch id, and null for the rows of a fit or a transform.
BATCH_COLUMN = "distenc_batch"


class DeltaOutput(Output):
    """The rows of one batch in a Delta table."""

    def __init__(
        self, path: str, job: str, *, batch_id: str | None, partition_by: Sequence[str], overwrite: bool
    ) -> None:
        super().__init__(path, job, format_="parquet", partition_by=[], overwrite=overwrite)
        self._in_path = {}
        self._batch_id = batch_id
        self._partition_columns = [BATCH_COLUMN, *partition_by]

    def check(self) -> list[str]:
        """Refuse a place that holds anything but such a table. An update may always replace its batch's rows.

        No files are returned, since the table's log says which ones a commit replaces.
        """
        delta_input.library(self._place)
        delta_input.location(self._place)
        self._check_place()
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

    def held_types(self) -> pa.Schema:
        return _schema_of(None if self._batch_id is None else self._table())

    def lineage_of(self, batch_id: str) -> Lineage | None:
        """The lineage of a batch's rows. None if the table lacks them, or was restored since they were written."""
        table = self._table()
        entry = next((entry for entry in lineage.read(self._place) if entry["batch_id"] == batch_id), None)
        if table is None or entry is None:
            return None
        written = datetime.datetime.fromisoformat(entry["written"]).timestamp() * 1000
        if any(commit.get("operation") == "RESTORE" and commit["timestamp"] > written for commit in table.history()):
            return None
        has_rows = any(values[BATCH_COLUMN] == batch_id for values in table.partitions())
        return entry if has_rows or entry["rows"] == 0 else None

    def write_draft(self, writer: Writer, count: RowCount, origin: Lineage | None = None) -> None:
        super().write_draft(writer, count)
        self._lineage = origin or {}

    def _remove_published(self) -> None:
        with delta_input.explaining_errors(self._place, "write"):
            delta_input.open_table(self._place).delete(self._is_of_batch)
        lineage.of_batch(self._place, self._batch_id).unlink()

    @property
    def _is_of_batch(self) -> str:
        """The condition, in SQL, that this job's rows meet."""
        if self._batch_id is None:
            return f"{BATCH_COLUMN} IS NULL"
        quoted_id = self._batch_id.replace("'", "''")
        return f"{BATCH_COLUMN} = '{quoted_id}'"

    def _put_in_place(self, old: list[str]) -> None:
        """Commit the draft's rows to the table. If a column must widen, the other batches are written again."""
        draft = ParquetInput.of(self._draft_files())
        table = self._table()
        held = _schema_of(None if self._batch_id is None else table)
        schema = self._schema_for(draft, held)
        is_widened = any(schema.field(field.name).type != field.type for field in held)
        other_rows = self._other_batches(table) if is_widened else ()
        failures: list[Exception] = []

        def batches() -> Iterator[pa.RecordBatch]:
            try:
                for part in itertools.chain(other_rows, self._own_rows(draft)):
                    yield from self._conformed(part, schema).to_batches()
            except Exception as error:  # on its way through the library, it would lose its class
                failures.append(error)
                raise

        try:
            rows = pa.RecordBatchReader.from_batches(schema, batches())
            self._commit(table, rows, replaces_all=self._batch_id is None or is_widened)
        finally:
            if failures:
                raise failures[0]
        lineage.write_for_batch(self._place, self._batch_id, self._lineage)

    def _own_rows(self, draft: ParquetInput) -> Iterator[pa.Table]:
        for part in draft.tables():
            others = part.select([name for name in part.column_names if name != BATCH_COLUMN])
            yield others.append_column(BATCH_COLUMN, pa.repeat(pa.scalar(self._batch_id, pa.string()), len(part)))

    def _other_batches(self, table: DeltaTable) -> Iterator[pa.Table]:
        """The rows of the table's other batches. Delta changes a column's type only by writing them again."""
        held = DeltaInput(self._place, table.version(), {}, "UTC").parquet()  # `deltalake` cannot read while it writes
        return (part.filter(pc.not_equal(part[BATCH_COLUMN], self._batch_id).fill_null(True)) for part in held.tables())

    def _commit(self, table: DeltaTable | None, rows: pa.RecordBatchReader, *, replaces_all: bool) -> None:
        """Put these rows in place of all that the table has, or of those of the batch.

        It fails if another commit came since `table` was read. A retry could add the batch to another run's copy of it.
        """
        settings = {"schema_mode": "overwrite"}
        if not replaces_all:
            settings = {"schema_mode": "merge", "predicate": self._is_of_batch}
        deltalake = delta_input.library(self._place)
        with delta_input.explaining_errors(self._place, "write"):
            try:
                deltalake.write_deltalake(
                    table or delta_input.location(self._place),
                    rows,
                    partition_by=self._partition_columns,
                    mode="overwrite",
                    commit_properties=deltalake.CommitProperties(max_commit_retries=0),
                    **settings,
                )
            except deltalake.exceptions.CommitFailedError as error:
                raise ConcurrentSaveError(
                    f"Another run wrote to the Delta table {self._shown!r} at the same time, and this one did not "
                    f"({error}). Run it again."
                ) from error

    def _table(self) -> DeltaTable | None:
        """The table as it is now, if it has had its first commit."""
        if not any(name.endswith(".json") for name in (self._place / "_delta_log").names()):
            return None
        with delta_input.explaining_errors(self._place, "read"):
            return delta_input.open_table(self._place)

    def _schema_for(self, draft: ParquetInput, held: pa.Schema) -> pa.Schema:
        """The schema of the table with a draft. `deltalake` would cast to the types that it holds, even with a loss."""
        types = {field.name: field.type for field in held}
        for field in draft.schema:
            type_ = delta_types.nearest(field)
            is_guessed = field.name in draft.blank and kind_of(type_) == "text"
            if is_guessed and field.name not in self._partition_columns:
                continue  # a later batch that has values will give the column its type
            held_type = types.setdefault(field.name, type_)
            if field.name in draft.blank:
                continue
            if self.has_guessed_types and pa.types.is_integer(held_type) and pa.types.is_floating(type_):
                types[field.name] = type_
            elif not delta_types.holds(held_type, type_):
                raise self._other_type(field.name, type_, held_type)
        return pa.schema(types | {BATCH_COLUMN: pa.string()})

    def _conformed(self, part: pa.Table, schema: pa.Schema) -> pa.Table:
        def column(field: pa.Field) -> pa.ChunkedArray | pa.Array:
            if field.name not in part.column_names or part[field.name].null_count == len(part):
                return pa.nulls(len(part), field.type)
            values = decoded(part[field.name])
            try:
                return pc.cast(values, options=pc.CastOptions(field.type, allow_time_truncate=True))
            except pa.ArrowException as error:
                raise self._other_type(field.name, values.type, field.type) from error

        conformed = pa.table(list(map(column, schema)), schema=schema)
        for name in self._partition_columns:
            for value in parts.as_text(name, conformed[name]).unique().to_pylist():
                folder_names.name_of(name, value)  # raises for one that would be read back as null
        return conformed

    def _other_type(self, name: str, type_: pa.DataType, table_type: pa.DataType) -> InvalidTypeError:
        return InvalidTypeError(
            f"Column {name!r} holds {type_}, which does not fit the {table_type} that it has in the Delta table "
            f"{self._shown!r}. Cast it, or choose another output."
        )


def _schema_of(table: DeltaTable | None) -> pa.Schema:
    return pa.schema((field.name, field.type) for field in pa.schema(table.schema().to_arrow() if table else []))
