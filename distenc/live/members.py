"""Reading one member of a key from a row, as the bytes by which a store knows it."""

from __future__ import annotations

from bisect import bisect_right
from typing import Any

import numpy as np
import pyarrow as pa

from distenc import errors
from distenc.errors import InexactKeyError, InvalidTypeError
from distenc.export.row_values import Row, read_column
from distenc.live import entries
from distenc.spec import schema
from distenc.spec.keys import Binned, Member, column_of
from distenc.stats import matching
from distenc.stats.category_types import FLOAT_BITS, TEXT, kind_of, type_named


class MemberReader:
    """Turns a member's Python values into parts of a CATEGORY, and refuses those that a column would not match."""

    def __init__(self, member: Member, fitted_type: pa.DataType) -> None:
        self._name = column_of(member)
        self._edges = member.edges if isinstance(member, Binned) else None
        self._fitted_type = fitted_type
        self._fitted_type_name = str(fitted_type)
        self._takes_text = fitted_type == TEXT

    def of_row(self, row: Row) -> bytes:
        if self._takes_text and type(value := row.get(self._name)) is str:  # by far the commonest case
            return entries.as_member(value)
        type_name, value = read_column(row, self._name)
        if type_name is None:
            return entries.NULL
        if self._edges is not None:
            schema.check_numbers("binned", self._name, type_named(type_name))
            value = bisect_right(self._edges, float(value))
        elif type_name != self._fitted_type_name:
            self._check_matches(type_named(type_name), value)
        return entries.as_member(value)

    def _check_matches(self, type_: pa.DataType, value: Any) -> None:
        fitted = self._fitted_type
        if not matching.comparable(fitted, type_):
            raise InvalidTypeError(
                f"Column {self._name!r} holds {kind_of(type_)}, but the encoder was fitted on {kind_of(fitted)}. "
                f"Read or cast it as {kind_of(fitted)}."
            )
        bits = matching.float_bits(fitted, type_) or matching.float_bits(type_, fitted)
        if bits and abs(value) >= 2.0**bits:
            raise InexactKeyError(errors.inexact_floats(self._name, bits))
        if type_ in FLOAT_BITS and fitted in FLOAT_BITS and not _is_alike_in_both_widths(value):
            raise InexactKeyError(
                f"Column {self._name!r} holds a float of another width than the encoder was fitted on, and {value!r} "
                "differs between the two. Give a numpy.float32 for floats of 32 bits, and else a Python float."
            )


def _is_alike_in_both_widths(value: float) -> bool:
    """Whether a number is a float of 32 bits whose shortest digits give the same in 64, as those of 0.5 do."""
    with np.errstate(over="ignore"):
        narrow = np.float32(value)
    return float(narrow) == float(str(narrow)) == value
