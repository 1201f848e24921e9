"""Giving each category of some rows a small number, its *code*."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa

from distenc import kernels
from distenc.kernels.arrays import Codes
from distenc.stats.category_types import category_type


@dataclass(frozen=True)
class Factorized:
    """One key's values in some rows, as codes."""

    #: For each row, the position of its category.
    codes: Codes
    #: An array for each of the key's members. The category whose members are all null is there even if no row has it.
    categories: tuple[pa.Array, ...]
    #: The number of categories. A key without members has one.
    size: int


def index_for(columns: Sequence[pa.Array | pa.ChunkedArray]) -> kernels.Index:
    """An empty hash table for the categories of these canonical columns."""
    return kernels.Index([category_type(column.type) for column in columns])


def factorize(columns: Sequence[pa.Array | pa.ChunkedArray], rows: int) -> Factorized:
    """The codes of a key that has these canonical columns. The all-null category has the code 0."""
    index = index_for(columns)
    codes = index.add(columns, rows)
    return Factorized(codes, index.categories(), len(index))
