"""Hashing and comparing byte strings a *span* at a time, in vector registers, with no branch on their length.

A span is the first `SPAN` bytes of a string, with zeros in place of those that it lacks. It is read whole, also past
the string's end, and then masked. Such a read cannot fault as long as it stays in a page of memory that the array
has a part of. **So a string must end at least a span before its array does, or that array must come from
`with_room_after`.**
"""

from __future__ import annotations

from functools import reduce
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic
from numpy.typing import NDArray

from distenc.kernels.compiler import address_of

#: It holds a UUID, or a SHA-1 in hexadecimal. A longer one would fetch more cache lines for every short string.
SPAN = 48
#: A span is read as vectors of this number of bytes, which every processor has.
_VECTOR = 16
#: No processor has smaller pages.
_PAGE = 4096
#: For each vector of a span, what is added to the halves of its two words. Zeros mark the very first word, which is
#: added to the hash as it is, so that a string of up to eight bytes is its own hash.
_SALTS = [
    [0, 0, 0x0B4F1A2D, 0x03C6EF37],
    [0x06A09E67, 0x0510E527, 0x01F83D9B, 0x05BE0CD1],
    [0x0428A2F9, 0x07137449, 0x03956C25, 0x059F111F],
]

_BYTE = ir.IntType(8)
_WORD = ir.IntType(64)
_BYTES = ir.VectorType(_BYTE, _VECTOR)
_HALVES = ir.VectorType(ir.IntType(32), _VECTOR // 4)
_WORDS = ir.VectorType(_WORD, _VECTOR // 8)


def has_room_after(data: NDArray[np.uint8]) -> bool:
    """Whether a span can be read from any of these bytes, and from their end. It can for 99 arrays in 100."""
    used_of_last_page = (data.ctypes.data + len(data)) % _PAGE
    return bool(len(data) and 0 < used_of_last_page <= _PAGE - SPAN)


def with_room_after(data: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """A buffer's bytes, copied if no span could be read from their end."""
    return data if has_room_after(data) else np.concatenate([data, np.zeros(SPAN, np.uint8)])[: len(data)]


def _vectors(builder: Any, address: Any) -> list[Any]:
    """The `SPAN` bytes from an address on."""
    first = builder.bitcast(address, _BYTES.as_pointer())
    return [builder.load(builder.gep(first, [_WORD(number)]), align=1) for number in range(SPAN // _VECTOR)]


def _masked(builder: Any, vectors: list[Any], length: Any) -> list[Any]:
    """A span's vectors, with zeros after its length."""
    length = builder.select(builder.icmp_signed("<", length, _WORD(SPAN)), length, _WORD(SPAN))
    first_lane = builder.insert_element(_BYTES(None), builder.trunc(length, _BYTE), _WORD(0))
    lengths = builder.shuffle_vector(first_lane, first_lane, ir.VectorType(ir.IntType(32), _VECTOR)(None))
    masked = []
    for start, vector in zip(range(0, SPAN, _VECTOR), vectors, strict=True):
        is_within = builder.icmp_signed("<", _BYTES(list(range(start, start + _VECTOR))), lengths)
        masked.append(builder.select(is_within, vector, _BYTES(None)))
    return masked


def _reduced(builder: Any, operation: Any, vectors: list[Any]) -> Any:
    """One word from all words of some vectors."""
    words = builder.bitcast(reduce(operation, vectors), _WORDS)
    return operation(builder.extract_element(words, _WORD(0)), builder.extract_element(words, _WORD(1)))


def _hash_span(_: Any, data: Any, start: Any, length: Any) -> Any:
    """The signature of `hash_span`, and what generates its code."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = address_of(context, builder, signature, arguments)
        span = _masked(builder, _vectors(builder, address), arguments[2])

        # As in NH, the hash of UMAC: the sum, over the words, of the product of a word's two salted halves.
        products = []
        for vector, salts in zip(span, _SALTS, strict=True):
            salted = builder.bitcast(builder.add(builder.bitcast(vector, _HALVES), _HALVES(salts)), _WORDS)
            lows = builder.and_(salted, _WORDS([0xFFFFFFFF if salt else 0 for salt in salts[::2]]))
            products.append(builder.mul(lows, builder.lshr(salted, _WORDS([32, 32]))))
        hash_of_zeros = sum(salts[0] * salts[1] + salts[2] * salts[3] for salts in _SALTS)
        hashed = builder.sub(_reduced(builder, builder.add, products), _WORD(hash_of_zeros))
        return builder.add(hashed, builder.extract_element(builder.bitcast(span[0], _WORDS), _WORD(0)))

    return numba.uint64(data, numba.int64, numba.int64), generate


def _spans_are_equal(_: Any, data: Any, start: Any, other_data: Any, other_start: Any, length: Any) -> Any:
    """The signature of `spans_are_equal`, and what generates its code."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = _vectors(builder, address_of(context, builder, signature, arguments))
        second = _vectors(builder, address_of(context, builder, signature, arguments, 2))
        differences = _masked(builder, list(map(builder.xor, first, second)), arguments[4])
        return builder.icmp_unsigned("==", _reduced(builder, builder.or_, differences), _WORD(0))

    return numba.boolean(data, numba.int64, other_data, numba.int64, numba.int64), generate


#: The hash of a span, given a byte array, a start and a length. That of up to eight bytes is those bytes.
hash_span: Any = intrinsic(_hash_span)
#: Whether two spans are equal, given a byte array and a start for each, and then the length of both.
spans_are_equal: Any = intrinsic(_spans_are_equal)
