"""The stretch of the order that some rows cover, by which a later batch is known."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from distenc.errors import InvalidTypeError, NotLaterError
from distenc.spec import timing
from distenc.spec.schemes import Scheme
from distenc.stats import categories as keys

#: For each order column, in its category type, the values of the first row and of the last.
#: It is empty if there is no row, or no order by value.
Span = tuple[pa.Array, ...]


def covering(scheme: Scheme, parts: Iterable[Sequence[pa.Array]]) -> Span:
    """The span of a few rows: spans, or any other values of the order columns."""
    columns = _joined(scheme, [part for part in parts if part and len(part[0])])
    return tuple(column.take(_sequence(columns).take([0, len(column) - 1])) for column in columns)


def is_later(scheme: Scheme, seen: Span, batch: Span) -> bool:
    """Whether every row of a batch is later than every row that was seen."""
    if not (seen and batch):
        return True
    ends = _joined(scheme, [[column[:1] for column in batch], [column[1:] for column in seen]])
    return bool(_sequence(ends)[0].as_py() == 1)  # the sort is stable, so a tie is not later


def check_later(scheme: Scheme, seen: Span, batch: Span) -> None:
    if not is_later(scheme, seen, batch):
        raise NotLaterError(
            f"The batch starts at {shown(scheme, batch, 0)}, which is not later than {shown(scheme, seen, 1)}, the "
            "latest that the model has seen, so its rows would see labels that are not earlier. Encode it with a "
            "version of the model from before it and replay the batches in order, or add it without training "
            "values (partial_fit, or distenc update without --output)."
        )


def clock(scheme: Scheme, span: Span) -> float:
    """The latest time, in ticks. It is 0 without any row."""
    return timing.ticks(scheme.columns[0], span[0])[1].item() if span else 0


def shown(scheme: Scheme, span: Span, end: int) -> str:
    return ", ".join(f"{name}={column[end].as_py()}" for name, column in zip(scheme.columns, span, strict=True))


def _joined(scheme: Scheme, parts: Sequence[Sequence[pa.Array]]) -> list[pa.Array]:
    joined = []
    for name, own in zip(scheme.columns, zip(*parts, strict=True), strict=False):
        if not all(keys.comparable(own[0].type, part.type) for part in own):
            kinds = " and ".join(dict.fromkeys(keys.kind(part.type) for part in own))
            raise InvalidTypeError(f"The order column {name!r} has held both {kinds}. Read or cast it as one of them.")
        joined.append(keys.concatenate(name, own))
    return joined


def _sequence(columns: Sequence[pa.Array]) -> pa.Array:
    table = pa.table({str(at): column for at, column in enumerate(columns)})
    return pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
