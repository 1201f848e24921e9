"""Which numbers a recipe asks for, and in what sequence.

For each key and row, a backend works out the key's *terms* from the sums that the row sees. Without parents, the
terms are the outputs.

A key with a parent takes the parent's value in the same row as its prior, and no table of the key alone can hold that.
But every smoothing is linear in the prior: ``value = intercept + slope * prior``. So such a key's terms are the
intercept and the slope, and `model.outputs.finish` puts the parent's value in.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from distenc.spec.parameters import SUFFIXES
from distenc.spec.targets import Target

#: The kinds of output that count rows. All classes of a target have the same, so they come once for each target.
COUNTING_KINDS = ("count", "share")


class Term(NamedTuple):
    """One number that is worked out for a key and a row."""

    #: A kind of output, "mean intercept", "variance intercept", "slope" or "prior".
    kind: str
    channel: int


class Channel(NamedTuple):
    """One column of labels that is added up: a target, or one class of a multiclass target."""

    target: Target
    #: The class that counts as 1, or None if the labels are averaged as they are.
    counted_class: str | None

    @property
    def name(self) -> str | tuple[str, str | None]:
        """The channel as the user writes it: the target's name, and in a tuple with it any class."""
        return (self.target.name, self.counted_class) if self.target.is_multiclass else self.target.name


@dataclass(frozen=True)
class Layout:
    """The channels, terms and outputs of a recipe."""

    targets: Sequence[Target]
    #: The kinds of output.
    kinds: Sequence[str]
    #: For each key, the position of its parent.
    parents: Sequence[int | None]

    @cached_property
    def channels(self) -> list[Channel]:
        return [Channel(target, counted) for target in self.targets for counted in target.counted_classes]

    @property
    def label_names(self) -> list[str]:
        """For each channel, the name of a column that holds its labels."""
        return [f"label_{channel}" for channel in range(len(self.channels))]

    @cached_property
    def channels_by_target(self) -> list[range]:
        """For each target, the numbers of its channels."""
        return [range(*ends) for ends in _consecutive(len(target.counted_classes) for target in self.targets)]

    @cached_property
    def outputs(self) -> list[Term]:
        """The outputs of one key. All keys have the same."""
        outputs = []
        for channels in self.channels_by_target:
            for kind in self.kinds:
                if kind in COUNTING_KINDS:  # all classes of a target have the same count
                    outputs += [Term(kind, channel) for channel in channels[:1]]
                else:
                    outputs += [Term(kind, channel) for channel in channels]
        return outputs

    @cached_property
    def endings(self) -> list[str]:
        """For each of a key's `outputs`, what follows the key in the column's name."""
        return [
            f"{self.tag(channel, by_class=kind not in COUNTING_KINDS)}_{SUFFIXES[kind]}"
            for kind, channel in self.outputs
        ]

    @cached_property
    def has_parents(self) -> bool:
        return any(parent is not None for parent in self.parents)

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
        """What tells a channel from the others in a column's name. It is empty if there is only one."""
        target, counted_class = self.channels[channel]
        tag = f"_{target.name}" if len(self.targets) > 1 else ""
        if by_class and target.is_multiclass:
            tag += f"_{counted_class}"
        return tag

    def slope(self, channel: int) -> Term:
        """The term that holds a channel's slope. All classes of a target have the same one."""
        return Term("slope", next(channels[0] for channels in self.channels_by_target if channel in channels))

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
