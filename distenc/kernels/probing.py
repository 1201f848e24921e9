"""The loops of an open-addressing hash table that numbers values from 1. A null is number 0.

A slot is two words: the value's *word*, then its length in the high half and its code in the low
half, or zero if the slot is free. A number is its own word, and so are up to eight bytes. Longer
bytes are hashed to a word, and compared in full when word and length agree.

The encoding loops start at `row` and return the next row and the table's size. They stop early
when the table is full, so that the caller can grow it. Unless `insert` is set, an unknown value
gets the code -1.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import int64, uint64
from numpy.typing import NDArray

from distenc.kernels.compiler import inline, kernel, load_word, prefetch

Words = NDArray[np.uint64]
Bytes = NDArray[np.uint8]
Codes = NDArray[np.int32]

#: How `encode_words` reads a word. NaN is null among floats, and zero is null among pairs of codes.
INTEGERS, FLOATS, PAIRS = range(3)

_TILE = 128  # rows whose slots are fetched ahead together
_ONE, _TWO, _HALF = uint64(1), uint64(2), uint64(32)
_LOW = uint64(0xFFFFFFFF)
_MAGNITUDE = uint64(0x7FFFFFFFFFFFFFFF)
_INFINITY = uint64(0x7FF0000000000000)


@inline
def _mix(word: uint64) -> uint64:
    word = (word ^ (word >> _HALF)) * uint64(0x9E3779B97F4A7C15)
    return (word ^ (word >> _HALF)) * uint64(0xD6E8FEB86659FD93)


@inline
def _home(word: uint64, mask: uint64) -> uint64:
    return (_mix(word) >> _HALF) & mask


@inline
def _is_null(valid: Bytes, bit: int) -> bool:
    return len(valid) > 0 and not (valid[uint64(bit >> 3)] >> (bit & 7)) & 1


@inline
def _word_of(data: Bytes, start: int, length: int) -> Any:
    word = uint64(0)
    if length > 8:
        for position in range(start, start + length - 8, 8):
            word = _mix(word ^ load_word(data, position))
        word = _mix(word) ^ load_word(data, start + length - 8)
    elif length > 0 and start + 8 <= len(data):
        word = load_word(data, start) & (~uint64(0) >> uint64(64 - 8 * length))
    else:
        for position in range(length):
            word |= uint64(data[start + position]) << uint64(8 * position)
    return word


@inline
def _same(data: Bytes, start: int, stored: Bytes, stored_start: Any, length: int) -> Any:
    difference = load_word(data, start + length - 8) ^ load_word(stored, stored_start + length - 8)
    for position in range(0, length - 8, 8):
        difference |= load_word(data, start + position) ^ load_word(stored, stored_start + position)
    return difference == 0


@kernel
def encode_words(
    words: Words, valid: Bytes, first_bit: int, reading: int,
    slots: Words, stored: Words, size: int, insert: bool, row: int, codes: Codes,
) -> tuple[int, int]:  # fmt: skip
    """Code 64-bit values. `stored[code]` is the value of a code."""
    mask = uint64(len(slots) - 1)
    spills_cache = len(slots) > 1 << 16
    for at in range(row, len(words)):
        here = uint64(at)
        if spills_cache and at + 16 < len(words):
            prefetch(slots, _home(words[uint64(at + 16)], mask) * _TWO)
        word = words[here]
        null = _is_null(valid, first_bit + at)
        if reading == FLOATS:
            null |= (word & _MAGNITUDE) > _INFINITY
            word = word if word & _MAGNITUDE else uint64(0)
        elif reading == PAIRS:
            null = word == 0
        if null:
            codes[here] = 0
            continue
        slot = _home(word, mask)
        while slots[slot, 0] != word and slots[slot, 1]:
            slot = (slot + _ONE) & mask
        if slots[slot, 1]:
            codes[here] = slots[slot, 1]
        elif not insert:
            codes[here] = -1
        elif size == len(stored):
            return at, size
        else:
            slots[slot, 0], slots[slot, 1] = word, uint64(size)
            stored[size], codes[here] = word, size
            size += 1
    return len(words), size


@kernel
def encode_bytes(
    offsets: NDArray[Any], data: Bytes, valid: Bytes, first_bit: int,
    slots: Words, ends: NDArray[np.int64], stored: Bytes, size: int, insert: bool, row: int, codes: Codes,
) -> tuple[int, int]:  # fmt: skip
    """Code byte strings. `stored[ends[code]:ends[code + 1]]` is the value of a code."""
    mask = uint64(len(slots) - 1)
    words, homes = np.empty(_TILE, np.uint64), np.empty(_TILE, np.uint64)
    for tile in range(row, len(codes), _TILE):
        rows = min(_TILE, len(codes) - tile)
        for step in range(rows):
            here = uint64(tile + step)
            word = _word_of(data, offsets[here], offsets[here + _ONE] - offsets[here])
            words[step], homes[step] = word, _home(word, mask)
            prefetch(slots, homes[step] * _TWO)
        for step in range(rows):
            here = uint64(tile + step)
            if _is_null(valid, first_bit + tile + step):
                codes[here] = 0
                continue
            start, length = offsets[here], offsets[here + _ONE] - offsets[here]
            word, slot = words[step], homes[step]
            while True:
                tag = slots[slot, 1]
                if not tag:
                    break
                agrees = slots[slot, 0] == word and int64(tag >> _HALF) == length
                if agrees and (length <= 8 or _same(data, start, stored, ends[tag & _LOW], length)):
                    break
                slot = (slot + _ONE) & mask
            if tag:
                codes[here] = tag & _LOW
            elif not insert:
                codes[here] = -1
            elif size + 1 == len(ends) or ends[size] + length > len(stored):
                return tile + step, size
            else:
                slots[slot, 0], slots[slot, 1] = word, uint64(length) << _HALF | uint64(size)
                end = ends[size]
                for position in range(length):
                    stored[uint64(end + position)] = data[uint64(start + position)]
                ends[size + 1], codes[here] = end + length, size
                size += 1
    return len(codes), size


@kernel
def rehash(old: Words, slots: Words) -> None:
    """Move every entry into a larger, empty table."""
    mask = uint64(len(slots) - 1)
    for entry in range(len(old)):
        if old[entry, 1]:
            slot = _home(old[entry, 0], mask)
            while slots[slot, 1]:
                slot = (slot + _ONE) & mask
            slots[slot, 0], slots[slot, 1] = old[entry, 0], old[entry, 1]
