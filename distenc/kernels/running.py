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
from distenc.kernels.pooling import COUNT, ERA, ERAS_TO_NOTHING, SQUARES, SUM, WEIGHT, Ages
from distenc.kernels.sums import faded, gain

_AHEAD = 16  # rows
_SAMPLED_ROWS = 256
#: The lane of each field. Those of the sum and the weight have their rest in the next one.
_LANES = [0, 1, 5, 7, 3]

#: Codes, labels with a column for each channel, and weights and eras with one for each half-life. The channels take
#: the half-lives in turn. The last two may have no rows.
Labelled = tuple[Codes, Floats, Floats, Floats]
#: What sums of more than two fields need: the labels' weights, and whether the squares are wanted.
_Weighing = tuple[Floats, bool]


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
    for field in range(fields):
        lane = _LANES[field]
        if field in (SUM, WEIGHT):
            np.add(running[:, :, lane], running[:, :, lane + 1], out=sums[:, :, field])
        else:
            sums[:, :, field] = running[:, :, lane]
    return sums


def sum_labels(labelled: Labelled, fields: int, size: int, *, squares: bool) -> Floats:
    """The sums of each of `size` codes. Without `squares`, that field is there only to make room for the era."""
    running = new_running(size, labelled[1].shape[1], fields)
    return add_to_running(labelled, fields, running, squares=squares)


def add_to_running(labelled: Labelled, fields: int, running: Floats, *, squares: bool) -> Floats:
    """Add labels to a running state, and give its sums."""
    codes, labels, weights, eras = labelled
    weighing = (weights, squares and fields > SQUARES) if fields > 2 else None
    _add_labels(codes, labels, weighing, eras if len(eras) else None, running)
    return sums_of(running, fields)


def scan(
    labelled: Labelled, codes: Codes, visible: NDArray[np.int64], ages: Ages, start: int, running: Floats, seen: Floats,
    squares: bool,
) -> None:  # fmt: skip
    """Write to `seen`, by channel, field and row, what the rows from `start` on may see.

    Rows are in order, and row i may see the first `visible[i]` labels. With `ages`, they have faded by then.
    Consecutive calls with one `running` state continue each other. Without `squares`, that field is not written.
    """
    label_codes, labels, weights, eras = labelled
    channels, fields, _ = seen.shape
    weighing = (weights, squares) if fields > 2 else None
    erratic = True if (channels, fields) == (1, 2) and _is_erratic(visible[start : start + _SAMPLED_ROWS]) else None
    label_eras = eras if len(eras) else None
    row_ages = ages if len(ages[0]) else None
    _scan(label_codes, labels, weighing, label_eras, codes, visible, row_ages, start, running, seen, erratic)


def _is_erratic(visible: NDArray[np.int64]) -> bool:
    """Whether the number of labels between one row and the next changes too often for the processor to guess it."""
    return len(visible) == _SAMPLED_ROWS and 3 * int(np.count_nonzero(np.diff(visible, 2))) > _SAMPLED_ROWS


@inline
def _next_half_life(half_life: uint64, by_half_life: Floats) -> uint64:
    """The half-life of the next channel. Before the first channel, start from ``~uint64(0)``. It needs no division."""
    following = half_life + uint64(1)
    return following if following < uint64(by_half_life.shape[1]) else uint64(0)


@inline
def _add_row(
    running: Floats, codes: Codes, labels: Floats, weighing: _Weighing | None, eras: Floats | None, row: uint64,
    channels: uint64,
) -> None:  # fmt: skip
    """Add one row's labels to the running state of its code."""
    code = uint64(uint32(codes[row]))
    half_life = ~uint64(0)
    for channel in range(channels):
        label = labels[row, channel]
        state_number = code * channels + channel
        if eras is not None:
            half_life = _next_half_life(half_life, eras)
        if np.isnan(label):
            continue
        if weighing is None:
            add_label(running, state_number * uint64(4), label, 1.0)
        else:
            weights, wants_squares = weighing
            if eras is None:
                weight = weights[row, 0] if len(weights) else 1.0
            else:
                weight = weights[row, half_life]
                era = eras[row, half_life]
                if running[code, channel, 3] != era and weight > 0:
                    if era - running[code, channel, 3] >= ERAS_TO_NOTHING:
                        _start_anew(running, code, channel, label, weight, era)
                        continue
                    weight *= _align_eras(running[code, channel], era)
            if wants_squares:
                state = running[code, channel]
                state[7] += gain(state[5] + state[6], state[1] + state[2], weight, weight * label)
            add_label(running, state_number * uint64(8), weight * label, 1.0)
            add_label(running, state_number * uint64(8) + uint64(4), weight, 1.0)


@inline
def _start_anew(running: Floats, code: uint64, channel: int, label: float, weight: float, era: float) -> None:
    """Add a label by whose time all earlier ones have faded to nothing. That is every label, for a latest value."""
    running[code, channel, 0] += 1
    running[code, channel, 1] = weight * label
    running[code, channel, 2] = 0.0
    running[code, channel, 3] = era
    running[code, channel, 5] = weight
    running[code, channel, 6] = 0.0
    running[code, channel, 7] = 0.0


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
def _fetch_ahead(running: Floats, codes: Codes, row: int) -> None:
    """Fetch a later row's state. A row takes too many steps for the processor to reach that by itself."""
    if row + _AHEAD < len(codes):
        width = uint64(running.shape[1] * running.shape[2])
        start = uint64(uint32(codes[uint64(row + _AHEAD)])) * width
        prefetch(running, start)
        for lane in range(uint64(8), width, uint64(8)):  # one in each further cache line
            prefetch(running, start + lane)


@kernel
def _add_labels(codes: Codes, labels: Floats, weighing: _Weighing | None, eras: Floats | None, running: Floats) -> None:
    channels = uint64(labels.shape[1])
    for row in range(len(codes)):
        _fetch_ahead(running, codes, row)
        if channels == 1:  # with this as a constant, the loop over the channels vanishes
            _add_row(running, codes, labels, weighing, eras, uint64(row), uint64(1))
        else:
            _add_row(running, codes, labels, weighing, eras, uint64(row), channels)


@inline
def _add_two(running: Floats, codes: Codes, labels: Floats, added: Any, stop: Any) -> Any:
    """Add up to two labels of one channel without a branch, by adding 0 in place of any that is not due."""
    for _ in range(2):
        row = uint64(min(added, len(codes) - 1))
        counts = (added < stop) & (not np.isnan(labels[row, 0]))
        add_label(running, uint64(uint32(codes[row])) * uint64(4), labels[row, 0] if counts else 0.0, counts * 1.0)
        added += added < stop
    return added


@inline
def _write_seen(
    running: Floats, code: uint64, weighing: _Weighing | None, ages: Ages | None, row: uint64, seen: Floats,
    step: uint64, channels: uint64,
) -> None:  # fmt: skip
    """Write a code's sums, faded to a row's time, to one step of `seen`."""
    half_life = ~uint64(0)
    for channel in range(channels):
        scale = 1.0
        if ages is not None:
            half_life = _next_half_life(half_life, ages[0])
            scale = ages[1][row, half_life]
            eras = ages[0][row, half_life] - running[code, channel, 3]
            if eras:
                scale *= faded(eras)
        if weighing is not None:
            seen[channel, WEIGHT, step] = scale * (running[code, channel, 5] + running[code, channel, 6])
            if weighing[1]:
                seen[channel, SQUARES, step] = scale * running[code, channel, 7]
            if seen.shape[1] > ERA:
                seen[channel, ERA, step] = running[code, channel, 3]
        seen[channel, COUNT, step] = running[code, channel, 0]
        seen[channel, SUM, step] = scale * (running[code, channel, 1] + running[code, channel, 2])


@kernel
def _scan(
    label_codes: Codes, labels: Floats, weighing: _Weighing | None, eras: Floats | None, codes: Codes,
    visible: NDArray[np.int64], ages: Ages | None, start: int, running: Floats, seen: Floats, erratic: bool | None,
) -> None:  # fmt: skip
    """The loop of `scan`."""
    channels = uint64(seen.shape[0])
    added = visible[start - 1] if start else 0
    for step in range(seen.shape[2]):
        row = uint64(start + step)
        code = uint64(uint32(codes[row]))
        _fetch_ahead(running, codes, start + step)
        if erratic is not None:
            _fetch_ahead(running, label_codes, added)
            added = _add_two(running, label_codes, labels, added, visible[row])
        if channels == 1:  # with this as a constant, the loops over the channels vanish
            while added < visible[row]:
                _add_row(running, label_codes, labels, weighing, eras, uint64(added), uint64(1))
                added += 1
            _write_seen(running, code, weighing, ages, row, seen, uint64(step), uint64(1))
        else:
            while added < visible[row]:
                _add_row(running, label_codes, labels, weighing, eras, uint64(added), channels)
                added += 1
            _write_seen(running, code, weighing, ages, row, seen, uint64(step), channels)
