"""The channels and outputs of a `HistoryEncoder`, which describes a category's earlier rows by columns of numbers.

It needs no sums but those of the other encoders. Under the half-life `INSTANT`, any later row fades all earlier ones to
nothing. The mean is then the latest value, or that of the values that tie, and the era tells its time.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from distenc.spec.durations import Duration
from distenc.spec.layout import Channel, Layout, Term
from distenc.spec.targets import EVERY_ROW, Target
from distenc.spec.timing import INSTANT

#: The kinds of output that also read the row's own value or time, and so are not the same for a whole category.
OWN_ROW_KINDS = ("ratio", "since")


@dataclass(frozen=True)
class HistoryLayout(Layout):
    """A layout without targets or parents. A key's terms are its outputs, apart from what a row adds of its own."""

    #: The names of the columns of numbers.
    values: Sequence[str]

    @cached_property
    def channels(self) -> list[Channel]:
        """Each column under each half-life. Then as needed the latest of each column, and the latest row."""
        columns = list(map(Target, self.values))
        channels = [Channel(column, None, half_life) for column in columns for half_life in self.half_lives]
        if "last" in self.kinds:
            channels += [Channel(column, None, INSTANT) for column in columns]
        if "since" in self.kinds:
            channels.append(Channel(EVERY_ROW, None, INSTANT))
        return channels

    @property
    def weighing_half_lives(self) -> Sequence[Duration | None]:
        by_channel = [channel.half_life for channel in self.channels]
        return by_channel if INSTANT in by_channel else self.half_lives

    @cached_property
    def channels_by_target(self) -> list[range]:
        return [range(len(self.channels))]

    @cached_property
    def outputs(self) -> list[Term]:
        """By column, kind and half-life. "since" belongs to no column, and stands among those of the last."""
        faded_count = len(self.values) * len(self.half_lives)
        outputs = []
        for number, name in enumerate(self.values):
            faded_channels = range(number * len(self.half_lives), (number + 1) * len(self.half_lives))
            for kind in self.kinds:
                if kind == "last":
                    outputs.append(Term(kind, faded_count + number))
                elif kind != "since":
                    outputs += [Term(kind, channel) for channel in faded_channels]
                elif name == self.values[-1]:
                    outputs.append(Term(kind, len(self.channels) - 1))
        return outputs

    @cached_property
    def endings(self) -> list[str]:
        endings = []
        for kind, channel in self.outputs:
            column = "" if kind == "since" else f"_{self.channels[channel].target.name}"
            half_life = "" if self.channels[channel].half_life == INSTANT else self.half_life_tag(channel)
            endings.append(f"{column}_{kind}{half_life}")
        return endings

    @property
    def own_values(self) -> Sequence[str]:
        return self.values if "ratio" in self.kinds else ()

    @property
    def reads_own_time(self) -> bool:
        return "since" in self.kinds
