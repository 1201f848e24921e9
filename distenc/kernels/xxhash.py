"""Spark's `xxhash64`: XXH64 of each argument's little-endian bytes, seeded by the hash so far."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy import uint64
from numpy.typing import NDArray

from distenc.kernels import buffers
from distenc.kernels.compiler import inline, kernel, load_word

_SPARK_SEED = 42
_PRIME_1 = uint64(0x9E3779B185EBCA87)
_PRIME_2 = uint64(0xC2B2AE3D27D4EB4F)
_PRIME_3 = uint64(0x165667B19E3779F9)
_PRIME_4 = uint64(0x85EBCA77C2B2AE63)
_PRIME_5 = uint64(0x27D4EB2F165667C5)


def hash_rows(seed: int, arguments: Iterable[pa.Array | pa.ChunkedArray], rows: int) -> NDArray[np.int64]:
    """The hash of `seed`, as a 64-bit integer, and each row's arguments. Nulls are skipped."""
    first = np.full(1, _SPARK_SEED, np.uint64)
    _absorb_column(first, pa.array([seed], pa.int64()))
    hashes = np.repeat(first, rows)
    for argument in arguments:
        _absorb_column(hashes, argument)
    return hashes.view(np.int64)


def _absorb_column(hashes: NDArray[np.uint64], column: pa.Array | pa.ChunkedArray) -> None:
    start = 0
    for chunk in buffers.chunks(column):
        if chunk.null_count < len(chunk):
            present = chunk.is_valid().to_numpy(zero_copy_only=False)
            _absorb(hashes[start : start + len(chunk)], *buffers.byte_strings(chunk), present)
        start += len(chunk)


@inline
def _rotate(word: uint64, bits: uint64) -> uint64:
    """Rotate to the left. Given plain integers, Numba would compile this again for each number of bits."""
    return (word << bits) | (word >> (uint64(64) - bits))


@inline
def _round(lane: uint64, word: uint64) -> uint64:
    return _rotate(lane + word * _PRIME_2, uint64(31)) * _PRIME_1


@inline
def _stripes(data: NDArray[np.uint8], start: int, stop: int, seed: uint64) -> uint64:
    """The part of XXH64 that takes 32 bytes at a time."""
    a = seed + _PRIME_1 + _PRIME_2
    b = seed + _PRIME_2
    c = seed
    d = seed - _PRIME_1
    for place in range(start, stop, 32):
        a = _round(a, load_word(data, place))
        b = _round(b, load_word(data, place + 8))
        c = _round(c, load_word(data, place + 16))
        d = _round(d, load_word(data, place + 24))
    state = _rotate(a, uint64(1)) + _rotate(b, uint64(7)) + _rotate(c, uint64(12)) + _rotate(d, uint64(18))
    for lane in (a, b, c, d):
        state = (state ^ _round(uint64(0), lane)) * _PRIME_1 + _PRIME_4
    return state


@kernel
def _absorb(hashes: NDArray[np.uint64], offsets: NDArray[Any], data: NDArray[np.uint8], present: NDArray[Any]) -> None:
    """Take one more argument into each row's hash."""
    for row in range(len(hashes)):
        if not present[row]:
            continue
        start = offsets[row]
        stop = offsets[row + 1]
        place = start + (stop - start) // 32 * 32
        state = _stripes(data, start, place, hashes[row]) if place > start else hashes[row] + _PRIME_5
        state += uint64(stop - start)
        while place + 8 <= stop:
            state = _rotate(state ^ _round(uint64(0), load_word(data, place)), uint64(27)) * _PRIME_1 + _PRIME_4
            place += 8
        if place + 4 <= stop:
            half = uint64(0)
            for byte in range(4):
                half |= uint64(data[place + byte]) << uint64(8 * byte)
            state = _rotate(state ^ half * _PRIME_1, uint64(23)) * _PRIME_2 + _PRIME_3
            place += 4
        for byte in range(place, stop):
            state = _rotate(state ^ uint64(data[byte]) * _PRIME_5, uint64(11)) * _PRIME_1
        state = (state ^ (state >> uint64(33))) * _PRIME_2
        state = (state ^ (state >> uint64(29))) * _PRIME_3
        hashes[row] = state ^ (state >> uint64(32))
