"""The loops of an open-addressing hash table that numbers values from 1. A null is number 0.

A slot is two words: the value's *word*, then its length in the high half and its code in the low
half, or zero if the slot is free. A number is its own word, and so are up to eight bytes. Longer
bytes are hashed to a word, and compared in full when word and length agree.

The encoding loops start at a given row and return the next row and the table's size. They stop early
when the table is full, so that the caller can grow it. Unless `insert` is set, an unknown value
gets the code -1.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import int64, uint64
from numpy.typing import NDArray

from distenc.kernels.arrays import Codes
from distenc.kernels.compiler import inline, kernel, load_word, prefetch
from distenc.kernels.spans import SPAN, hash_span, spans_are_equal

Words = NDArray[np.uint64]
Bytes = NDArray[np.uint8]
Offsets = NDArray[np.int64]

#: How `encode_words` reads a word. NaN is null among floats, and zero is null among pairs of codes.
INTEGERS, FLOATS, PAIRS = range(3)

_WORDS_IN_CACHE = 1 << 17
_AHEAD = 24  # in a larger table, how many rows early a slot is fetched
#: Byte strings are looked up in groups of this size, a step for all at once, so that their cache misses overlap.
BATCH = 128
_ONE = uint64(1)
_TWO = uint64(2)
_HALF = uint64(32)
_GOLDEN = uint64(0x9E3779B97F4A7C15)
_LOW = uint64(0xFFFFFFFF)
_MAGNITUDE = uint64(0x7FFFFFFFFFFFFFFF)
_INFINITY = uint64(0x7FF0000000000000)


@inline
def _mix(word: uint64) -> uint64:
    word = (word ^ (word >> _HALF)) * _GOLDEN
    return (word ^ (word >> _HALF)) * uint64(0xD6E8FEB86659FD93)


@inline
def _home(word: uint64, mask: uint64) -> uint64:
    """Where a word's slot begins in the flat table, unless it is taken."""
    return (_mix(word) >> _HALF) & mask


@inline
def _is_null(valid: Bytes, bit: Any) -> bool:
    return len(valid) > 0 and not (valid[uint64(bit >> 3)] >> (bit & 7)) & 1


@inline
def _word_of(data: Bytes, start: int, length: int) -> Any:
    """The word of a byte string: its bytes or, if it has more than eight, their hash."""
    word = hash_span(data, start, length)
    while length > SPAN:
        start += SPAN
        length -= SPAN
        word = _mix(word + uint64(length)) ^ hash_span(data, start, length)
    return word


@inline
def _same(data: Bytes, start: int, held: Bytes, held_start: int, length: int) -> Any:
    """Whether two byte strings of one length are equal."""
    offset = 0
    while spans_are_equal(data, start + offset, held, held_start + offset, length - offset):
        offset += SPAN
        if offset >= length:
            return True
    return False


@inline
def _probe(slots: Words, mask: uint64, word: uint64, slot: uint64) -> uint64:
    """From `slot` on, the first that has this word or is free."""
    while slots[slot] != word and slots[slot + _ONE]:
        slot = (slot + _TWO) & mask
    return slot


@inline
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
            row = int64(_skip_known_words(words, slots, uint64(row), codes))  # type: ignore[assignment]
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


@inline
def _skip_known_short(starts: Offsets, stops: Offsets, data: Bytes, slots: Words, row: uint64, codes: Codes) -> uint64:
    """Code rows until one is empty, longer than a word, or not in the table. It is the fastest way."""
    mask = uint64(len(slots) - 2)
    while row < uint64(len(codes)):
        length = stops[row] - starts[row]
        if uint64(length - 1) > uint64(7):
            break
        word = load_word(data, starts[row]) & (~uint64(0) >> uint64(64 - 8 * length))
        tag = slots[_probe(slots, mask, word, _home(word, mask)) + _ONE]
        if tag >> _HALF != uint64(length):
            break
        codes[row] = tag & _LOW
        row += _ONE
    return row


@inline
def _skip_known_spans(
    starts: Offsets, stops: Offsets, data: Bytes, valid: Bytes, first_bit: int, slots: Words, ends: Offsets,
    held: Bytes, row: uint64, codes: Codes,
) -> uint64:  # fmt: skip
    """Code rows until one is longer than a span, or not in the table.

    While the table fits the cache, this is twice as fast as `_find_batch`.
    """
    mask = uint64(len(slots) - 2)
    while row < uint64(len(codes)):
        tag = uint64(0)
        if not _is_null(valid, first_bit + int64(row)):
            start = starts[row]
            length = stops[row] - start
            word = hash_span(data, start, length)
            tag = slots[_probe(slots, mask, word, _home(word, mask)) + _ONE]
            if length > SPAN or not tag or tag >> _HALF != uint64(length):
                break
            if not spans_are_equal(data, start, held, ends[tag & _LOW], length):
                break
        codes[row] = tag & _LOW
        row += _ONE
    return row


@inline
def _find_batch(
    starts: Offsets, stops: Offsets, data: Bytes, slots: Words, ends: Offsets, held: Bytes, first: uint64,
    count: uint64, words: Words, codes: Codes,
) -> None:  # fmt: skip
    """Write some rows' words, and the code of each row whose value is the first with its word. Others get 0."""
    mask = uint64(len(slots) - 2)
    has_long = False
    for step in range(count):
        length = stops[first + step] - starts[first + step]
        has_long |= length > 8
        words[step] = _word_of(data, starts[first + step], length)
        if len(slots) > _WORDS_IN_CACHE:
            prefetch(slots, _home(words[step], mask))
    for step in range(count):
        tag = slots[_probe(slots, mask, words[step], _home(words[step], mask)) + _ONE]
        codes[first + step] = tag & _LOW if tag >> _HALF == uint64(stops[first + step] - starts[first + step]) else 0
    if not has_long:
        return
    if len(slots) > _WORDS_IN_CACHE:
        for row in range(first, first + count):
            prefetch(held, uint64(ends[uint64(codes[row])]))
            prefetch(held, uint64(ends[uint64(codes[row]) + _ONE] - 1))
    for row in range(first, first + count):
        length = stops[row] - starts[row] if codes[row] else 0
        if not _same(data, starts[row], held, ends[uint64(codes[row])], length):
            codes[row] = 0


@kernel
def encode_bytes(
    starts: Offsets, stops: Offsets, data: Bytes, valid: Bytes, first_bit: int,
    slots: Words, ends: Offsets, held: Bytes, size: int, insert: bool, first: int, words: Words, codes: Codes,
) -> tuple[int, int]:  # fmt: skip
    """Code byte strings. `held[ends[code]:ends[code + 1]]` is the value of a code, and `words` is room for a batch."""
    mask = uint64(len(slots) - 2)
    while first < len(codes):
        if len(slots) <= _WORDS_IN_CACHE:
            row = uint64(first)
            if not len(valid):
                row = _skip_known_short(starts, stops, data, slots, row, codes)
            first = int64(_skip_known_spans(starts, stops, data, valid, first_bit, slots, ends, held, row, codes))  # type: ignore[assignment]
        count = BATCH if first + BATCH < len(codes) else len(codes) - first
        _find_batch(starts, stops, data, slots, ends, held, uint64(first), uint64(count), words, codes)
        for step in range(count):
            row = uint64(first + step)
            if _is_null(valid, first_bit + first + step):  # a null may hold any bytes
                codes[row] = 0
                continue
            if codes[row]:
                continue
            start = starts[row]
            length = stops[row] - start
            word = words[uint64(step)]
            slot = _probe(slots, mask, word, _home(word, mask))
            tag = slots[slot + _ONE]
            while tag:
                if tag >> _HALF == uint64(length) and _same(data, start, held, ends[tag & _LOW], length):
                    break
                slot = _probe(slots, mask, word, (slot + _TWO) & mask)
                tag = slots[slot + _ONE]
            if tag:
                codes[row] = tag & _LOW
            elif not insert:
                codes[row] = -1
            elif size + 1 == len(ends) or ends[size] + length > len(held):
                return first + step, size
            else:
                slots[slot] = word
                slots[slot + _ONE] = uint64(length) << _HALF | uint64(size)
                end = ends[size]
                for position in range(length):
                    held[uint64(end + position)] = data[uint64(start + position)]
                ends[size + 1] = end + length
                codes[row] = size
                size += 1
        first += count
    return first, size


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
