"""Arrow's buffers as NumPy arrays, without copies."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike, NDArray


def _view(buffer: pa.Buffer | None, dtype: DTypeLike, start: int = 0, count: int = -1) -> NDArray[Any]:
    """A buffer as an array. It is read-only, because Numba would compile each kernel again for a writable one."""
    view = np.frombuffer(buffer or b"", dtype, count, start * np.dtype(dtype).itemsize)
    view.flags.writeable = False
    return view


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


def located(array: pa.Array) -> tuple[NDArray[Any], NDArray[np.int64], NDArray[np.uint8]]:
    """Where each value's bytes are, as `byte_strings` gives it. A view has four numbers in place of an offset.

    Views point into several buffers. The bytes are then all the memory from the first to the last, and the
    *extents* between give the start and the size of each: that of the views, then the others.
    """
    if not str(array.type).endswith("_view"):
        offsets, data = byte_strings(array)
        return offsets, np.empty((0, 2), np.int64), data
    view_buffer, *others = array.buffers()[1:]
    views = _view(view_buffer, np.int32, 4 * array.offset, 4 * len(array))
    parts = [views.view(np.uint8), *(_view(buffer, np.uint8) for buffer in others)]
    lowest = min((part for part in parts if len(part)), key=lambda part: part.ctypes.data)
    extents = np.array([(part.ctypes.data - lowest.ctypes.data if len(part) else 0, len(part)) for part in parts])
    return views.reshape(-1, 4), extents, as_strided(lowest, (extents.sum(axis=1).max(),), (1,), writeable=False)
