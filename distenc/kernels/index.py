"""Hash tables that give each category of a key a small number, its *code*."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc.kernels import buffers, probing
from distenc.kernels.arrays import Codes
from distenc.kernels.spans import with_room_after

Column: TypeAlias = pa.Array | pa.ChunkedArray


class Index:
    """The codes of a key whose columns have the given types.

    Code 0 always exists, and is the category whose members are all null. A key without columns
    has that one category. `find` changes nothing, so threads may share an index that is complete.
    """

    def __init__(self, types: Sequence[pa.DataType]) -> None:
        self._members = [_Bytes(type_) if _is_bytes(type_) else _Words(type_) for type_ in types]
        # A cross is coded from the left: the code so far and the next member's make one word.
        self._pairs = [_Words(pa.int64(), probing.PAIRS) for _ in types[1:]]

    def __len__(self) -> int:
        tables = self._pairs or self._members
        return tables[-1].size if tables else 1

    def add(self, columns: Sequence[Column], rows: int) -> Codes:
        """Each row's code. New categories get the next free ones."""
        return self._encode(columns, rows, insert=True)

    def find(self, columns: Sequence[Column], rows: int) -> Codes:
        """Each row's code, or -1 for a category that was never added."""
        return self._encode(columns, rows, insert=False)

    def categories(self) -> tuple[pa.Array, ...]:
        """For each member, its value in every category, in the order of the codes."""
        values = [member.values() for member in self._members]
        if self._pairs:
            codes: NDArray[Any] = np.arange(len(self))
            for position in range(len(self._pairs), 0, -1):
                words = self._pairs[position - 1].held[codes].view(np.int64)
                values[position] = values[position].take(words & 0xFFFFFFFF)
                codes = words >> 32
            values[0] = values[0].take(codes)
        return tuple(values)

    def _encode(self, columns: Sequence[Column], rows: int, *, insert: bool) -> Codes:
        if not self._members:
            return np.zeros(rows, np.int32)
        codes = self._members[0].encode(columns[0], insert)
        for member, pairs, column in zip(self._members[1:], self._pairs, columns[1:], strict=True):
            words = codes.astype(np.int64)
            words <<= 32
            words |= member.encode(column, insert)
            codes = pairs.encode(pa.array(words), insert)
        return codes


def _is_bytes(type_: pa.DataType) -> bool:
    return type_ in (pa.large_string(), pa.large_binary()) or pa.types.is_decimal(type_)


class _Table(ABC):
    """One column's hash table, which grows as values arrive."""

    def __init__(self, type_: pa.DataType) -> None:
        self.type = type_
        #: The number of codes, and below, how many the table can take before it must grow.
        self.size = 1
        self.slots = np.zeros(4, np.uint64)
        self.capacity = 1

    def encode(self, column: Column, insert: bool) -> Codes:
        """Each row's code. Unless `insert` is set, an unknown value gets -1."""
        codes = np.empty(len(column), np.int32)
        start = 0
        for chunk in buffers.chunks(column):
            part = codes[start : start + len(chunk)]
            start += len(chunk)
            if chunk.null_count == len(chunk):
                part[:] = 0
            elif isinstance(chunk, pa.DictionaryArray):
                known = np.append(self.encode(chunk.dictionary, insert), np.int32(0))
                indices = (
                    chunk.indices.cast(pa.int64()).fill_null(len(known) - 1) if chunk.null_count else chunk.indices
                )
                probing.translate(known, indices.to_numpy(), part)
            else:
                self._encode_chunk(chunk, insert, part)
        return codes

    def values(self) -> pa.Array:
        """The value of every code."""
        if self.size == 1:
            return pa.nulls(1, self.type)
        valid = np.full(self.size // 8 + 1, 0xFF, np.uint8)
        valid[0] = 0xFE
        return self._values(pa.py_buffer(valid))

    def _grow(self, rows_left: int) -> None:
        """Move to a larger table."""
        # While a table fits the cache, mispredicted probes are its cost, so it is kept sparser.
        wanted = max(4 * self.capacity, min(rows_left + 1, 2048))
        self.capacity = 1 << (wanted - 1).bit_length()
        slots = np.full(
            2 * self.capacity * (8 if self.capacity <= 1 << 13 else 2), 0, np.uint64
        )  # `zeros` faults at random
        probing.rehash(self.slots, slots)
        self.slots = slots

    @abstractmethod
    def _encode_chunk(self, chunk: pa.Array, insert: bool, codes: Codes) -> None:
        """Write the codes of an array that is no dictionary."""

    @abstractmethod
    def _values(self, valid: pa.Buffer) -> pa.Array:
        """The value of every code, given the bitmap in which only the first is null."""


class _Words(_Table):
    """Values that fit 64 bits."""

    def __init__(self, type_: pa.DataType, reading: int = probing.INTEGERS) -> None:
        super().__init__(type_)
        self.reading = probing.FLOATS if pa.types.is_floating(type_) else reading
        self.held = np.zeros(1, np.uint64)
        self._wide = _WIDE_TYPES.get(type_, type_)

    def _encode_chunk(self, chunk: pa.Array, insert: bool, codes: Codes) -> None:
        if self._wide != self.type:
            chunk = chunk.cast(self._wide)
        source = buffers.words(chunk), buffers.validity(chunk), chunk.offset, self.reading
        row = 0
        while True:
            row, size = probing.encode_words(*source, self.slots, self.held, self.size, insert, row, codes)
            self.size = size
            if row == len(codes):
                return
            self._grow(len(codes) - row)
            self.held = _extended(self.held, self.capacity)

    def _values(self, valid: pa.Buffer) -> pa.Array:
        held = pa.py_buffer(self.held[: self.size].copy())
        values = pa.Array.from_buffers(self._wide, self.size, [valid, held])
        return values if self._wide == self.type else values.cast(self.type)


_WIDE_TYPES = {pa.bool_(): pa.int64(), pa.float32(): pa.float64(), pa.date32(): pa.date64()}


class _Bytes(_Table):
    """Text, bytes and decimals."""

    def __init__(self, type_: pa.DataType) -> None:
        super().__init__(type_)
        self.held = with_room_after(np.zeros(16, np.uint8))
        # Decimals have no offsets, so the null takes up the width of one.
        self.ends = np.array([0, 16 * pa.types.is_decimal(type_)], np.int64)

    def _encode_chunk(self, chunk: pa.Array, insert: bool, codes: Codes) -> None:
        valid = buffers.validity(chunk)
        words = np.empty(probing.BATCH, np.uint64)
        for first, starts, stops, data in buffers.byte_ranges(chunk):
            source = starts, stops, data, valid, chunk.offset + first
            stretch_codes = codes[first : first + len(starts)]
            row = 0
            while row < len(starts):
                table = self.slots, self.ends, self.held, self.size
                row, self.size = probing.encode_bytes(*source, *table, insert, row, words, stretch_codes)
                if row < len(starts):
                    self._make_room(int(stops[row] - starts[row]), len(codes) - first - row)

    def _make_room(self, length: int, rows_left: int) -> None:
        """Grow so that one more value of this length fits."""
        if self.size == self.capacity:
            self._grow(rows_left)
            self.ends = _extended(self.ends, self.capacity + 1)
        needed = int(self.ends[self.size]) + length
        if needed > len(self.held):
            self.held = with_room_after(_extended(self.held, max(2 * needed, 8 * self.capacity)))

    def _values(self, valid: pa.Buffer) -> pa.Array:
        ends = pa.py_buffer(self.ends[: self.size + 1].copy())
        held = pa.py_buffer(self.held[: self.ends[self.size]].copy())
        layout = [valid, held] if pa.types.is_decimal(self.type) else [valid, ends, held]
        return pa.Array.from_buffers(self.type, self.size, layout)


def _extended(array: NDArray[Any], size: int) -> NDArray[Any]:
    """A longer array that starts with this one."""
    larger = np.empty(size, array.dtype)
    larger[: len(array)] = array
    return larger
