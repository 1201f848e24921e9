"""An observed row, checked, and as the sums that it adds. Nothing here touches a store."""

from __future__ import annotations

import math
from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from distenc import errors
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.export import row_values
from distenc.export.row_values import Row
from distenc.kernels.pooling import FIELDS
from distenc.live import entries
from distenc.live.served import Served, ServedEncoder
from distenc.live.times import Timeline
from distenc.spec import schema
from distenc.spec.targets import EVERY_ROW, Target, class_name
from distenc.spec.timing import Timing
from distenc.stats.category_types import kind_of, type_named
from distenc.stats.formulas import Growth


class Contribution(NamedTuple):
    """What a row adds to one encoder."""

    encoder: ServedEncoder
    #: The row's TABLE and CATEGORY for each key, and then for all rows.
    places: list[bytes]
    #: For each channel, the sums of the row alone, or nothing if it has no label there.
    sums_by_channel: list[bytes]
    #: The stamp from which on the sums are seen.
    arrival: bytes
    #: The number of the bit that stands for its first channel in the event's entry.
    first_bit: int

    @property
    def labelled(self) -> int:
        """The bits of the channels in which the row has a label."""
        return sum(1 << bit for bit, sums in enumerate(self.sums_by_channel, self.first_bit) if sums)

    def sums_of(self, wanted: int) -> bytes:
        """The row's sums, with zeros in the channels whose bits are not wanted."""
        nothing = bytes(self.encoder.size_of_sums // len(self.sums_by_channel))
        by_bit = enumerate(self.sums_by_channel, self.first_bit)
        return b"".join(sums if wanted >> bit & 1 else nothing for bit, sums in by_bit)


class Event(NamedTuple):
    """One observed row."""

    key: bytes
    #: None unless the model's order is one of times.
    time: float | None
    contributions: list[Contribution]


def events_of(served: Served, rows: Sequence[Row], event_ids: Sequence[str]) -> list[Event]:
    """The event of each row. It raises for any row that a fit would refuse."""
    times = _times(served, rows)
    by_encoder = []
    first_bit = 0
    for encoder in served.encoders:
        eras, factors = encoder.growths_at([time or 0 for time in times])
        growths = map(Growth, eras.tolist(), factors.tolist())
        by_row = zip(rows, times, growths, strict=True)
        by_encoder.append([_contribution(served, encoder, first_bit, *of_row) for of_row in by_row])
        first_bit += encoder.shape[0]
    by_event = zip(event_ids, times, *by_encoder, strict=True)
    return [Event(entries.event_key(event_id), time, contributions) for event_id, time, *contributions in by_event]


def _times(served: Served, rows: Sequence[Row]) -> Sequence[float | None]:
    timeline = served.timeline
    if timeline is None:
        return [None] * len(rows)
    times = list(map(timeline.time_of, rows))
    for timing in filter(None, (encoder.recipe.timing for encoder in served.encoders)):
        timing.check_range(timeline.column, np.array(times), label_times_are_floats=False)
    return times


def _contribution(
    served: Served, encoder: ServedEncoder, first_bit: int, row: Row, time: float | None, growths: Growth
) -> Contribution:
    recipe = encoder.recipe
    places = encoder.places(encoder.members_of(row))
    labels = _labels(encoder, row)
    if all(map(math.isnan, labels)):
        return Contribution(encoder, places, [], entries.SETTLED, first_bit)

    weight = 1.0 if recipe.weight is None else _weight(row, recipe.weight)
    sums_by_channel = []
    for label, era, factor in zip(labels, growths.era, growths.factor, strict=True):
        sums = {"count": 1.0, "sum": label * weight * factor, "weight": weight * factor, "squares": 0.0, "era": era}
        fields = [sums[name] for name in FIELDS[: encoder.shape[1]]]
        sums_by_channel.append(b"" if math.isnan(label) else array("d", fields).tobytes())
    arrival = entries.SETTLED
    if served.timeline and time is not None and recipe.timing.delays:
        arrival = entries.stamp(_arrival(served.timeline, recipe.timing, row, time))
    return Contribution(encoder, places, sums_by_channel, arrival, first_bit)


def _labels(encoder: ServedEncoder, row: Row) -> list[float]:
    """For each channel, the row's label, or NaN if it has none."""
    recipe = encoder.recipe
    if recipe.targets:
        by_class = (_by_class(target, row, encoder) for target in recipe.targets)
        return [label for labels in by_class for label in labels for _ in recipe.layout.half_lives]
    values = {name: float(row_values.read_value(row, name)) for name in recipe.values}
    for name, value in values.items():
        if math.isinf(value):
            raise InvalidValueError(errors.infinite_value(name))
    return [1.0 if channel.target is EVERY_ROW else values[channel.target.name] for channel in recipe.layout.channels]


def _by_class(target: Target, row: Row, encoder: ServedEncoder) -> list[float]:
    """A row's label for each of a target's counted classes. Only a label that is late may be left out."""
    if encoder.recipe.timing.delays and target.name.casefold() not in (str(name).casefold() for name in row):
        return [math.nan] * len(target.counted_classes)
    type_name, value = row_values.read_column(row, target.name)
    if type_name is None:
        return [math.nan] * len(target.counted_classes)
    schema.check_target(target, type_named(type_name))
    kind = kind_of(type_named(type_name))
    if target.has_classes(kind) != bool(target.known):
        fitted = "text" if target.known else "numbers"
        raise InvalidTypeError(f"The target {target.name!r} holds {kind}, but the encoder was fitted on {fitted}.")
    if target.known:
        name = class_name(target.name, bool(value) if kind == "booleans" else value)
        if name not in target.known:
            target.with_classes([name], is_batch=True)  # which raises, unless it is the second of two classes
        return [float(name == counted) for counted in target.counted_classes]
    if math.isinf(value):
        raise InvalidValueError(errors.infinite_target(target.name))
    if encoder.blueprint.needs_two_classes and value not in (0, 1):
        raise InvalidValueError(errors.not_two_classes(target.name))
    return [float(value)]


def _weight(row: Row, name: str) -> float:
    """A labelled row's checked weight."""
    type_name, value = row_values.read_column(row, name)
    if type_name is not None:
        schema.check_numbers("weight", name, type_named(type_name))
    if type_name is None or not 0 <= value < math.inf:
        raise InvalidValueError(errors.bad_weight(name))
    return float(value)


def _arrival(timeline: Timeline, timing: Timing, row: Row, time: float) -> float:
    """When a labelled row's late label is known."""
    if timing.label_time is None:
        arrival: float = timing.delayed(np.array(time), are_floats=isinstance(time, float)).item()
        return arrival
    label_time = timeline.time_in(row, timing.label_time)
    if label_time is None:
        raise InvalidValueError(errors.label_without_time(timing.label_time, timeline.column))
    if label_time < time:
        raise InvalidValueError(errors.early_label(timing.label_time, timeline.column))
    return label_time
