"""Loops that add labels up by code. A NaN label adds nothing.

A *running* state has four lanes for each code and channel: the count, the sum of the labels' leading
bits, the sum of their rest, and padding. Added whole, many equal labels far from zero would all round
the same way, and their mean would drift. Their leading bits add up exactly, and the rest is too small
to matter. With more than two fields, four more lanes hold the weights in the same way, and the squares last.
Any era takes the place of the padding.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import uint32, uint64
from numpy.typing import NDArray

from distenc.kernels.arrays import Codes, Floats
from distenc.kernels.compiler import add_label, inline, kernel, prefetch
from distenc.kernels.pooling import COUNT, ERA, SQUARES, SUM, WEIGHT, Ages
from distenc.kernels.sums import faded, gain

_AHEAD = 16  # rows
_SAMPLED_ROWS = 256
#: The lane of each field. Those of the sum and the weight have their rest in the next one.
_LANES = [0, 1, 5, 7, 3]

#: Codes, labels with a column for each channel, weights and eras. The last two may be empty.
Labelled = tuple[Codes, Floats, Floats, Floats]


def new_running(size: int, channels: int, fields: int) -> Floats:
    """A running state of zeros for `size` codes. It is aligned, so that a code's lanes span few cache lines."""
    lanes = 4 if fields == 2 else 8
    room = np.full(size * channels * lanes + 7, 0.0)
    return room[-room.ctypes.data // 8 % 8 :][: len(room) - 7].reshape(size, channels, lanes)


def start_from(sums: Floats, running: Floats) -> None:
    """Give the first codes of a new running state these sums."""
    for field in range(sums.shape[2]):
        running[: len(sums), :, _LANES[field]] = sums[:, :, field]


def sums_of(running: Floats, fields: int) -> Floats:
    """The sums that a running state holds, by code, channel and field."""
    sums = np.empty((*running.shape[:2], fields))
    _read_all(running, sums)
    return sums


def sum_labels(labelled: Labelled, fields: int, size: int, *, squares: bool) -> Floats:
    """The sums of each of `size` codes. Without `squares`, that field is there only to make room for the era."""
    running = new_running(size, labelled[1].shape[1], fields)
    _add_labels(labelled, min(fields, SQUARES + 1 if squares else SQUARES), running)
    return sums_of(running, fields)


@inline
def _add_row(running: Floats, labelled: Labelled, row: Any, channels: Any, fields: Any) -> None:
    """Add one row's labels to the running state of its code."""
    codes, labels, weights, eras = labelled
    code = uint32(codes[uint64(row)])
    for channel in range(uint64(channels)):
        label = labels[uint64(row), channel]
        state_number = uint64(code) * uint64(channels) + channel
        if np.isnan(label):
            continue
        if fields == 2:
            add_label(running, state_number * uint64(4), label, 1.0)
            continue
        weight = weights[uint64(row)] if len(weights) else 1.0
        if len(eras) and running[code, channel, 3] != eras[uint64(row)] and weight > 0:
            weight *= _align_eras(running[code, channel], eras[uint64(row)])
        if fields > SQUARES:
            state = running[code, channel]
            state[7] += gain(state[5] + state[6], state[1] + state[2], weight, weight * label)
        add_label(running, state_number * uint64(8), weight * label, 1.0)
        add_label(running, state_number * uint64(8) + uint64(4), weight, 1.0)


@inline
def _align_eras(state: Floats, era: float) -> Any:
    """Bring a state up to a label's era. If the label is the earlier one, the result brings that up to the state."""
    if state[3] < era or state[5] + state[6] == 0:
        scale = faded(era - state[3])
        for lane in (1, 2, 5, 6, 7):
            state[lane] *= scale
        state[3] = era
    return faded(state[3] - era)


@inline
def _read(running: Floats, code: Any, channel: Any, field: int) -> Any:
    """One field of a running state."""
    if field == COUNT:
        return running[code, channel, 0]
    if field == SUM:
        return running[code, channel, 1] + running[code, channel, 2]
    if field == WEIGHT:
        return running[code, channel, 5] + running[code, channel, 6]
    return running[code, channel, 3 if field == ERA else 7]


@inline
def _fetch_ahead(running: Floats, codes: Codes, row: Any) -> None:
    """Fetch a later row's state. A row takes too many steps for the processor to reach that by itself."""
    width = uint64(running.shape[1] * running.shape[2])
    start = uint64(uint32(codes[uint64(min(row + _AHEAD, len(codes) - 1))])) * width
    prefetch(running, start)
    prefetch(running, start + width - uint64(1))


@kernel
def _read_all(running: Floats, sums: Floats) -> None:
    for code in range(len(sums)):
        for channel in range(sums.shape[1]):
            for field in range(sums.shape[2]):
                sums[code, channel, field] = _read(running, code, channel, field)


@kernel
def _add_labels(labelled: Labelled, fields: int, running: Floats) -> None:
    codes = labelled[0]
    channels = labelled[1].shape[1]
    if channels == 1 and fields == 2:  # with these as constants, the loops over them vanish
        for row in range(len(codes)):
            _add_row(running, labelled, row, 1, 2)
    elif channels == 1 and fields == 3:
        for row in range(len(codes)):
            _fetch_ahead(running, codes, row)
            _add_row(running, labelled, row, 1, 3)
    else:
        for row in range(len(codes)):
            _fetch_ahead(running, codes, row)
            _add_row(running, labelled, row, channels, fields)


@inline
def _is_erratic(visible: NDArray[np.int64], start: int) -> Any:
    """Whether the number of labels between one row and the next changes too often for the processor to guess it."""
    changes = 0
    stop = min(start + _SAMPLED_ROWS, len(visible))
    for row in range(start + 2, stop):
        changes += visible[row] - visible[row - 1] != visible[row - 1] - visible[row - 2]
    return 3 * changes > stop - start


@inline
def _add_two(running: Floats, labelled: Labelled, added: Any, stop: Any) -> Any:
    """Add up to two labels of one channel without a branch, by adding 0 in place of any that is not due."""
    codes = labelled[0]
    labels = labelled[1]
    for _ in range(2):
        row = uint64(min(added, len(codes) - 1))
        counts = (added < stop) & (not np.isnan(labels[row, 0]))
        add_label(running, uint64(uint32(codes[row])) * uint64(4), labels[row, 0] if counts else 0.0, counts * 1.0)
        added += added < stop
    return added


@inline
def _scan(
    labelled: Labelled, codes: Codes, visible: NDArray[np.int64], ages: Ages, start: int, running: Floats,
    seen: Floats, channels: Any, fields: Any, erratic: bool,
) -> None:  # fmt: skip
    """The loop of `scan`. Its last three arguments are constants where possible, so that it is compiled for them."""
    added = visible[start - 1] if start else 0
    for step in range(seen.shape[2]):
        row = uint64(start + step)
        code = uint32(codes[uint64(start + step)])
        _fetch_ahead(running, codes, start + step)
        if erratic:
            _fetch_ahead(running, labelled[0], added)
            added = _add_two(running, labelled, added, visible[row])
        while added < visible[row]:
            _add_row(running, labelled, added, channels, fields)
            added += 1
        for channel in range(uint64(channels)):
            scale = 1.0
            if fields > 2 and len(ages[0]):
                scale = ages[1][row]
                eras = ages[0][row] - running[code, channel, 3]
                if eras:
                    scale *= faded(eras)
            seen[channel, COUNT, uint64(step)] = _read(running, code, channel, COUNT)
            for field in range(SUM, fields):
                seen[channel, uint64(field), uint64(step)] = scale * _read(running, code, channel, field)


@kernel
def scan(
    labelled: Labelled, codes: Codes, visible: NDArray[np.int64], ages: Ages, start: int, running: Floats,
    seen: Floats,
) -> None:  # fmt: skip
    """Write to `seen`, by channel, field and row, what the rows from `start` on may see.

    Rows are in order, and row i may see the first `visible[i]` labels. With `ages`, they have faded by then.
    Consecutive calls with one `running` state continue each other.
    """
    channels = seen.shape[0]
    fields = seen.shape[1]
    if channels == 1 and fields == 2 and _is_erratic(visible, start):
        _scan(labelled, codes, visible, ages, start, running, seen, 1, 2, True)
    elif channels == 1 and fields == 2:
        _scan(labelled, codes, visible, ages, start, running, seen, 1, 2, False)
    elif channels == 1 and fields == 3:
        _scan(labelled, codes, visible, ages, start, running, seen, 1, 3, False)
    elif fields == 2:
        _scan(labelled, codes, visible, ages, start, running, seen, channels, 2, False)
    else:
        _scan(labelled, codes, visible, ages, start, running, seen, channels, fields, False)
