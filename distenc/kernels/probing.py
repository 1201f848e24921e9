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
from numpy import int64, uint32, uint64
from numpy.typing import NDArray

from distenc.kernels.arrays import Codes
from distenc.kernels.compiler import inline, kernel, load_word, prefetch

Words = NDArray[np.uint64]
Bytes = NDArray[np.uint8]

#: How `encode_words` reads a word. NaN is null among floats, and zero is null among pairs of codes.
INTEGERS, FLOATS, PAIRS = range(3)

_WORDS_IN_CACHE = 1 << 17
_AHEAD = 24  # in a larger table, how many rows early a slot is fetched
_INLINE = 12  # a view holds up to this many bytes itself
_ONE = uint64(1)
_TWO = uint64(2)
_HALF = uint64(32)
_LOW = uint64(0xFFFFFFFF)
_MAGNITUDE = uint64(0x7FFFFFFFFFFFFFFF)
_INFINITY = uint64(0x7FF0000000000000)


@inline
def _mix(word: uint64) -> uint64:
    word = (word ^ (word >> _HALF)) * uint64(0x9E3779B97F4A7C15)
    return (word ^ (word >> _HALF)) * uint64(0xD6E8FEB86659FD93)


@inline
def _home(word: uint64, mask: uint64) -> uint64:
    """Where a word's slot begins in the flat table, unless it is taken."""
    return (_mix(word) >> _HALF) & mask


@inline
def _is_null(valid: Bytes, bit: int) -> bool:
    return len(valid) > 0 and not (valid[uint64(bit >> 3)] >> (bit & 7)) & 1


@inline
def _locate(places: NDArray[Any], extents: NDArray[np.int64], row: uint64) -> tuple[Any, Any]:
    """The start and the length of a row's bytes, from what `buffers.located` gives."""
    if places.ndim == 1:
        return int64(places[row]), int64(places[row + _ONE] - places[row])
    length = int64(uint32(places[row, 0]))
    if length <= _INLINE:
        return extents[0, 0] + int64(row) * 16 + 4, length
    buffer = uint64(uint32(places[row, 2])) + _ONE
    offset = int64(uint32(places[row, 3]))
    if buffer < uint64(len(extents)) and offset + length <= extents[buffer, 1]:
        return extents[buffer, 0] + offset, length
    return int64(0), int64(0)  # the view of a null may hold anything


@inline
def _first_bytes(data: Bytes, start: int, length: uint64) -> Any:
    """From one to eight bytes as a word. The data must have eight from `start` on."""
    return load_word(data, start) & (~uint64(0) >> (uint64(64) - uint64(8) * length))


@inline
def _word_of(data: Bytes, start: int, length: int) -> Any:
    """The word of a byte string: its bytes or, if it has more than eight, their hash."""
    word = uint64(0)
    if length > 8:
        for position in range(start, start + length - 8, 8):
            word = _mix(word ^ load_word(data, position))
        word = _mix(word) ^ load_word(data, start + length - 8)
    elif length > 0 and start + 8 <= len(data):
        word = _first_bytes(data, start, uint64(length))
    else:
        for position in range(length):
            word |= uint64(data[start + position]) << uint64(8 * position)
    return word


@inline
def _same(data: Bytes, start: int, held: Bytes, held_start: Any, length: int) -> Any:
    """Whether two byte strings of one length, which is above eight, are equal."""
    difference = load_word(data, start + length - 8) ^ load_word(held, held_start + length - 8)
    for position in range(0, length - 8, 8):
        difference |= load_word(data, start + position) ^ load_word(held, held_start + position)
    return difference == 0


@inline
def _probe(slots: Words, mask: uint64, word: uint64, slot: uint64) -> uint64:
    """From `slot` on, the first that has this word or is free."""
    while slots[slot] != word and slots[slot + _ONE]:
        slot = (slot + _TWO) & mask
    return slot


@kernel
def _skip_known_words(words: Words, slots: Words, row: uint64, codes: Codes) -> uint64:
    """Code rows until one's word is not in the table. Nearly all rows take this short loop."""
    mask = uint64(len(slots) - 2)
    stop = uint64(len(words))
    ahead = uint64(_AHEAD if len(slots) > _WORDS_IN_CACHE else len(words))
    while row < stop:
        if row + ahead < stop:
            prefetch(slots, _home(words[row + ahead], mask))
        code = slots[_probe(slots, mask, words[row], _home(words[row], mask)) + _ONE]
        if not code:
            break
        codes[row] = code
        row += _ONE
    return row


@kernel
def encode_words(
    words: Words, valid: Bytes, first_bit: int, reading: int,
    slots: Words, held: Words, size: int, insert: bool, row: int, codes: Codes,
) -> tuple[int, int]:  # fmt: skip
    """Code 64-bit values. `held[code]` is the value of a code."""
    mask = uint64(len(slots) - 2)
    while True:
        if not len(valid):
            row = int(int64(_skip_known_words(words, slots, uint64(row), codes)))
        if row == len(words):
            return row, size
        word = words[row]
        null = _is_null(valid, first_bit + row)
        if reading == FLOATS:
            null |= (word & _MAGNITUDE) > _INFINITY
            word = word if word & _MAGNITUDE else uint64(0)
        elif reading == PAIRS:
            null = word == 0
        slot = _probe(slots, mask, word, _home(word, mask))
        if null:
            codes[row] = 0
        elif slots[slot + _ONE]:
            codes[row] = slots[slot + _ONE]
        elif not insert:
            codes[row] = -1
        elif size == len(held):
            return row, size
        else:
            slots[slot] = word
            slots[slot + _ONE] = uint64(size)
            held[size] = word
            codes[row] = size
            size += 1
        row += 1


@kernel
def _skip_known_bytes(
    places: NDArray[Any], extents: NDArray[np.int64], data: Bytes, slots: Words, row: uint64, codes: Codes
) -> uint64:
    """Code rows until one is empty, longer than a word, or not in the table."""
    mask = uint64(len(slots) - 2)
    stop = uint64(len(codes))
    last = len(data) - 8
    ahead = uint64(_AHEAD if len(slots) > _WORDS_IN_CACHE else len(codes))
    while row < stop:
        if row + ahead < stop:
            start, size = _locate(places, extents, row + ahead)
            prefetch(slots, _home(_word_of(data, start, size), mask))
        start, size = _locate(places, extents, row)
        length = uint64(size)
        if length - _ONE > uint64(7) or start > last:
            break
        word = _first_bytes(data, start, length)
        tag = slots[_probe(slots, mask, word, _home(word, mask)) + _ONE]
        if tag >> _HALF != length:
            break
        codes[row] = tag & _LOW
        row += _ONE
    return row


@kernel
def encode_bytes(
    places: NDArray[Any], extents: NDArray[np.int64], data: Bytes, valid: Bytes, first_bit: int,
    slots: Words, ends: NDArray[np.int64], held: Bytes, size: int, insert: bool, row: int, codes: Codes,
) -> tuple[int, int]:  # fmt: skip
    """Code byte strings. `held[ends[code]:ends[code + 1]]` is the value of a code."""
    mask = uint64(len(slots) - 2)
    first = row
    while True:
        row = int(int64(_skip_known_bytes(places, extents, data, slots, uint64(row), codes)))
        if row == len(codes):
            break
        start, length = _locate(places, extents, uint64(row))
        word = _word_of(data, start, length)
        slot = _probe(slots, mask, word, _home(word, mask))
        tag = slots[slot + _ONE]
        while tag:
            if int64(tag >> _HALF) == length and (length <= 8 or _same(data, start, held, ends[tag & _LOW], length)):
                break
            slot = _probe(slots, mask, word, (slot + _TWO) & mask)
            tag = slots[slot + _ONE]
        if tag:
            codes[row] = tag & _LOW
        elif not insert or _is_null(valid, first_bit + row):
            codes[row] = -1
        elif size + 1 == len(ends) or ends[size] + length > len(held):
            break
        else:
            slots[slot] = word
            slots[slot + _ONE] = uint64(length) << _HALF | uint64(size)
            end = ends[size]
            for position in range(length):
                held[uint64(end + position)] = data[uint64(start + position)]
            ends[size + 1] = end + length
            codes[row] = size
            size += 1
        row += 1
    if len(valid):  # a null may hold any bytes, and so may have been given their code
        for passed in range(first, row):
            if _is_null(valid, first_bit + passed):
                codes[passed] = 0
    return row, size


@kernel
def length_of(places: NDArray[Any], extents: NDArray[np.int64], row: int) -> int64:
    """The number of a row's bytes."""
    return _locate(places, extents, uint64(row))[1]


@kernel
def rehash(old: Words, slots: Words) -> None:
    """Move every entry into a larger, empty table."""
    mask = uint64(len(slots) - 2)
    for entry in range(0, len(old), 2):
        if old[entry + 1]:
            slot = _home(old[entry], mask)
            while slots[slot + _ONE]:
                slot = (slot + _TWO) & mask
            slots[slot] = old[entry]
            slots[slot + _ONE] = old[entry + 1]


@kernel
def translate(known: Codes, indices: NDArray[Any], codes: Codes) -> None:
    """The codes of a dictionary's rows, from those of its values."""
    for row in range(len(codes)):
        codes[row] = known[uint64(indices[row])]
