"""Arrow's buffers as NumPy arrays, without copies."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike, NDArray

from distenc.kernels.compiler import kernel
from distenc.kernels.spans import SPAN, has_room_after, with_room_after

#: The rows whose ranges are worked out at once.
_STRETCH = 65_536
#: A view holds up to this many bytes itself.
_INLINE = 12


def _view(buffer: pa.Buffer | None, dtype: DTypeLike, start: int = 0, count: int = -1) -> NDArray[Any]:
    """A buffer as an array."""
    return _read_only(np.frombuffer(buffer or b"", dtype, count, start * np.dtype(dtype).itemsize))


def _read_only(array: NDArray[Any]) -> NDArray[Any]:
    """An array as a read-only one. Numba would compile each kernel again for a writable one."""
    array.flags.writeable = False
    return array


def chunks(column: pa.Array | pa.ChunkedArray) -> list[pa.Array]:
    """The pieces of a column that hold rows."""
    pieces = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    return [piece for piece in pieces if len(piece)]


def validity(array: pa.Array) -> NDArray[np.uint8]:
    """The bitmap of present values, which starts at bit `array.offset`. Empty if none is null."""
    return _view(array.buffers()[0] if array.null_count else None, np.uint8)


def words(array: pa.Array) -> NDArray[np.uint64]:
    """The bits of a 64-bit array."""
    return _view(array.buffers()[1], np.uint64, array.offset, len(array))


def byte_strings(array: pa.Array) -> tuple[NDArray[Any], NDArray[np.uint8]]:
    """The offsets and the bytes of text, binary or fixed-width values."""
    buffers = array.buffers()
    if len(buffers) == 2:
        offsets = np.arange(array.offset, array.offset + len(array) + 1) * (array.type.bit_width // 8)
        offsets.flags.writeable = False
    else:
        large = array.type in (pa.large_string(), pa.large_binary())
        offsets = _view(buffers[1], np.int64 if large else np.int32, array.offset, len(array) + 1)
    return offsets, _view(buffers[-1], np.uint8)


def byte_ranges(array: pa.Array) -> Iterator[tuple[int, NDArray[np.int64], NDArray[np.int64], NDArray[np.uint8]]]:
    """For each stretch of an array's rows: its first row, where each value starts and stops, and the bytes.

    All layouts give the same types, so that one compiled loop serves them. Views point into several buffers. The bytes
    are then all the memory from the first buffer to the last. They can be read in `kernels.spans`.
    """
    firsts = range(0, len(array), _STRETCH)
    if not str(array.type).endswith("_view"):
        offsets, data = byte_strings(array)
        for first in firsts:
            wide, stretch_data = _with_room(offsets[first : first + _STRETCH + 1].astype(np.int64, copy=False), data)
            yield first, wide[:-1], wide[1:], stretch_data
        return
    view_buffer, *others = array.buffers()[1:]
    views = _view(view_buffer, np.uint32, 4 * array.offset, 4 * len(array))
    parts = [with_room_after(views.view(np.uint8))]
    for number, buffer in enumerate(others):
        part = _view(buffer, np.uint8)
        needs_copy = not has_room_after(part) and _reach_end(views.reshape(-1, 4), number, len(part))
        parts.append(with_room_after(part) if needs_copy else part)
    lowest = min((part for part in parts if len(part)), key=lambda part: part.ctypes.data)
    extents = np.array([(part.ctypes.data - lowest.ctypes.data if len(part) else 0, len(part)) for part in parts])
    data = as_strided(lowest, (extents.sum(axis=1).max(),), (1,), writeable=False)
    for first in firsts:
        ranges = np.empty((2, min(_STRETCH, len(array) - first)), np.int64)
        _locate_views(views.reshape(-1, 4), extents, first, ranges)
        starts, stops = _read_only(ranges)
        yield first, starts, stops, data


def _with_room(offsets: NDArray[np.int64], data: NDArray[np.uint8]) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """Some values' offsets and bytes, in which spans can be read. A slice never costs a copy of its parent's bytes."""
    if offsets[-1] + SPAN > len(data) and not has_room_after(data):
        data = _read_only(with_room_after(data[offsets[0] :]))
        offsets = offsets - offsets[0]
    return _read_only(offsets), data


def _reach_end(views: NDArray[np.uint32], buffer_number: int, size: int) -> bool:
    """Whether the value of any of these views ends within the last span of one buffer, which has this size."""
    lengths, _, buffer_numbers, offsets = views.T.astype(np.int64)
    return bool(((lengths > _INLINE) & (buffer_numbers == buffer_number) & (offsets + lengths + SPAN > size)).any())


@kernel
def _locate_views(views: NDArray[np.uint32], extents: NDArray[np.int64], first: int, ranges: NDArray[np.int64]) -> None:
    """Write the start and the stop of some views' values. `extents` has each buffer's start and size."""
    for step in range(ranges.shape[1]):
        row = np.uint64(first + step)
        length = np.int64(views[row, 0])
        start = extents[0, 0] + (first + step) * 16 + 4
        if length > _INLINE:
            buffer = np.int64(views[row, 2]) + 1
            offset = np.int64(views[row, 3])
            if buffer < len(extents) and offset + length <= extents[buffer, 1]:
                start = extents[buffer, 0] + offset
            else:  # the view of a null may hold anything
                length = np.int64(0)
        ranges[0, step] = start
        ranges[1, step] = start + length
