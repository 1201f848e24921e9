"""Which numbers a recipe asks for, and in what sequence.

For each key and row, a backend works out the key's *terms* from the sums that the row sees. Without parents, the
terms are the outputs.

A key with a parent takes the parent's value in the same row as its prior, and no table of the key alone can hold that.
But every smoothing is linear in the prior: ``value = intercept + slope * prior``. So such a key's terms are the
intercept and the slope, and `values.outputs.finish` puts the parent's value in.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from distenc.spec.durations import Duration
from distenc.spec.parameters import SUFFIXES
from distenc.spec.targets import EVERY_ROW, Target

#: The kinds of output that count rows. All channels of a target have the same, so they come once for each target.
COUNTING_KINDS = ("count", "share")
#: What those stand for in a `CountEncoder`, whose counts fade.
_KINDS_WITHOUT_TARGET = {"count": "rows", "share": "frequency"}
#: Only a search for settings asks for a "total", which is the faded sum, or for the "prior".
_SUFFIXES = SUFFIXES | {"rows": "n", "frequency": "freq", "total": "total", "prior": "prior"}


class Term(NamedTuple):
    """One number that is worked out for a key and a row."""

    #: A kind of output, "mean intercept", "variance intercept", "slope" or "prior". In a baseline also "weight".
    kind: str
    channel: int


class Channel(NamedTuple):
    """One column of labels that is added up: a target or one class of a multiclass target, under one half-life."""

    target: Target
    #: The class that counts as 1, or None if the labels are averaged as they are.
    counted_class: str | None
    half_life: Duration | None


@dataclass(frozen=True)
class Layout:
    """The channels, terms and outputs of a recipe."""

    #: It is empty for a `CountEncoder`.
    targets: Sequence[Target]
    #: The kinds of output.
    kinds: Sequence[str]
    #: For each key, the position of its parent.
    parents: Sequence[int | None]
    half_lives: Sequence[Duration | None]

    @cached_property
    def channels(self) -> list[Channel]:
        """All channels. Those that differ only in their half-life are neighbours, as the kernels expect."""
        return [
            Channel(target, counted_class, half_life)
            for target in self.targets or [EVERY_ROW]
            for counted_class in target.counted_classes
            for half_life in self.half_lives
        ]

    @property
    def weighing_half_lives(self) -> Sequence[Duration | None]:
        """The half-lives that the channels take in turn."""
        return self.half_lives

    @property
    def channel_names(self) -> list[Any]:
        """Each channel as the user writes it: the target's name, and in a tuple with it any class and half-life."""
        names = []
        for target, counted_class, half_life in self.channels:
            parts: list[Any] = [target.name]
            if target.is_multiclass:
                parts.append(counted_class)
            if len(self.half_lives) > 1:
                parts.append(half_life)
            names.append(tuple(parts) if len(parts) > 1 else target.name)
        return names

    @property
    def label_names(self) -> list[str]:
        """For each channel, the name of a column that holds its labels."""
        return [f"label_{channel}" for channel in range(len(self.channels))]

    @cached_property
    def channels_by_target(self) -> list[range]:
        """For each target, the numbers of its channels."""
        sizes = (len(target.counted_classes) * len(self.half_lives) for target in self.targets or [EVERY_ROW])
        return [range(*ends) for ends in _consecutive(sizes)]

    @cached_property
    def outputs(self) -> list[Term]:
        """The outputs of one key. All keys have the same."""
        kinds = self.kinds if self.targets else [_KINDS_WITHOUT_TARGET[kind] for kind in self.kinds]
        outputs = []
        for channels in self.channels_by_target:
            for kind in kinds:
                if kind in COUNTING_KINDS:
                    outputs += [Term(kind, channel) for channel in channels[:1]]
                else:
                    outputs += [Term(kind, channel) for channel in channels]
        return outputs

    @cached_property
    def endings(self) -> list[str]:
        """For each of a key's `outputs`, what follows the key in the column's name."""
        endings = []
        for kind, channel in self.outputs:
            if kind in COUNTING_KINDS:
                endings.append(f"{self.tag(channel, by_class=False)}_{_SUFFIXES[kind]}")
            else:
                endings.append(f"{self.tag(channel, by_class=True)}_{_SUFFIXES[kind]}{self.half_life_tag(channel)}")
        return endings

    @cached_property
    def has_parents(self) -> bool:
        return any(parent is not None for parent in self.parents)

    @property
    def own_values(self) -> Sequence[str]:
        """The columns in which an output reads the row's own value."""
        return ()

    @property
    def reads_own_time(self) -> bool:
        return False

    @cached_property
    def needs_finish(self) -> bool:
        """Whether some output is more than a term: it takes in a parent's value, or something of the row's own."""
        return self.has_parents or bool(self.own_values) or self.reads_own_time

    @cached_property
    def terms(self) -> list[list[Term]]:
        """For each key, its terms."""
        if not self.has_parents:
            return [self.outputs] * len(self.parents)
        return [self._terms_among_parents(position) for position in range(len(self.parents))]

    @cached_property
    def term_slices(self) -> list[slice]:
        """For each key, where its terms are among those of all keys."""
        return [slice(*ends) for ends in _consecutive(map(len, self.terms))]

    @property
    def term_count(self) -> int:
        """The number of terms of all keys."""
        return self.term_slices[-1].stop

    def tag(self, channel: int, *, by_class: bool) -> str:
        """What tells a channel's target, and its class, from the others in a column's name. It may be empty."""
        target, counted_class, _ = self.channels[channel]
        tag = f"_{target.name}" if len(self.targets) > 1 else ""
        if by_class and target.is_multiclass:
            tag += f"_{counted_class}"
        return tag

    def half_life_tag(self, channel: int) -> str:
        """What ends the names of a channel's columns, if it has one of several half-lives."""
        half_life = self.channels[channel].half_life
        return f"_{half_life}" if half_life is not None and len(self.half_lives) > 1 else ""

    def slope(self, channel: int) -> Term:
        """The term that holds a channel's slope. Under one half-life, all classes of a target have the same one."""
        first = next(channels[0] for channels in self.channels_by_target if channel in channels)
        return Term("slope", first + channel % len(self.half_lives))

    def _terms_among_parents(self, position: int) -> list[Term]:
        has_parent = self.parents[position] is not None
        is_parent = position in self.parents
        terms = []
        for kind, channel in self.outputs:
            if has_parent and kind not in COUNTING_KINDS:
                intercept = "variance intercept" if kind == "variance" else "mean intercept"
                terms += [Term(intercept, channel), self.slope(channel)]
            elif is_parent and kind == "woe":  # its children work out theirs from its mean and the prior
                terms += [Term("woe", channel), Term("mean", channel), Term("prior", channel)]
            else:
                terms.append(Term(kind, channel))
        return list(dict.fromkeys(terms))


def _consecutive(sizes: Iterable[int]) -> Iterable[tuple[int, int]]:
    """The start and the stop of each of some stretches that follow each other."""
    return pairwise(accumulate(sizes, initial=0))
