"""A fitted model as lookup tables, and a query that joins them."""

from __future__ import annotations

import itertools
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq

from distenc import checks
from distenc.export.own_columns import own_row
from distenc.export.sql_dialects import DIALECTS
from distenc.export.sql_joins import Join
from distenc.export.sql_text import SQL, Sql
from distenc.model.sets import ModelSet
from distenc.storage.places import Place
from distenc.values.outputs import finish


class SqlExport:
    """What `to_sql` returns. The query holds the prior, so replace it and the tables together."""

    def __init__(self, query: str, joins: Mapping[str, Join]) -> None:
        self.query = query
        self._joins = joins

    def __repr__(self) -> str:
        return f"SqlExport(query={self.query!r})"

    @cached_property
    def tables(self) -> dict[str, pa.Table]:
        """Arrow tables, by the name under which the query expects each. This reads any large key into memory."""
        return {name: pa.concat_tables(join.parts()) for name, join in self._joins.items()}

    def write(self, path: str | os.PathLike[str]) -> None:
        """Write `query.sql`, and a Parquet file for each table, to a local folder or any fsspec URL.

        A large key is written a part at a time.
        """
        folder = Place.of(path)
        for name, join in self._joins.items():
            place = folder / f"{quote(name, safe='')}.parquet"
            with place.opened_for_writing() as file, pq.ParquetWriter(file, join.schema) as writer:
                for part in join.parts():
                    writer.write_table(part)
        (folder / "query.sql").write(self.query.encode())


def export(models: ModelSet, source: str | Sequence[str], dialect_name: str, name: str | Sequence[str]) -> SqlExport:
    """The tables and the query that score `source`. The arguments are those of an encoder's `to_sql`."""
    dialect = DIALECTS[checks.choice("dialect", dialect_name, DIALECTS)]
    *schema, stem = _name_parts("name", name)
    output_type = "REAL" if models.blueprints.dtype == "float32" else dialect.double

    joins_by_table = {}
    joins = []
    filters = []
    outputs = []
    numbers = itertools.count()
    for model in models:
        terms: list[Sql] = []
        model.overall.check_can_score()
        for key, lookups in zip(model.recipe.keys, model.lookups, strict=True):
            key_number = next(numbers)
            alias = f"l{key_number}"
            join = Join(key, lookups, dialect, alias)
            if join.has_rows:
                table_name = f"{stem}_{key_number}"
                joins_by_table[table_name] = join
                table = dialect.name(*schema, table_name)
                joins.append(f"LEFT JOIN {table} AS {alias} ON {join.condition(alias)}")
                if join.has_lookalikes:  # of several matches, only the one without an earlier one stays
                    earlier = f"e{key_number}"
                    is_earlier = f"{earlier}.ordinal < {alias}.ordinal"
                    joins.append(f"LEFT JOIN {table} AS {earlier} ON {join.condition(earlier)} AND {is_earlier}")
                    filters.append(f"{earlier}.ordinal IS NULL")
            terms += join.terms()
        values = finish(model.recipe.layout, terms, SQL, own_row(model.blueprint, dialect))
        for value, output in zip(values, model.recipe.outputs, strict=True):
            outputs.append(f"  CAST({value} AS {output_type}) AS {dialect.name(output)}")

    selected = ",\n".join(["SELECT\n  s.*", *outputs])
    lines = [selected, f"FROM {dialect.name(*_name_parts('source', source))} AS s", *joins]
    if filters:
        lines.append(f"WHERE {' AND '.join(filters)}")
    return SqlExport("\n".join(lines), joins_by_table)


def _name_parts(parameter: str, name: Any) -> list[str]:
    expected = "a table's name, or a tuple such as (schema, name)"
    return [checks.text(parameter, part, expected) for part in checks.as_list(name) or [name]]
