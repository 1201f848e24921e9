"""Which numbers a recipe asks for, and in what sequence.

For each key and row, a backend works out the key's *terms* from the sums that the row sees. Without
parents, those are the outputs. A child's value also depends on the row's value for the parent, which
no table of the child can hold. Every smoothing is linear in the prior, though, so a child's terms are
what it has of its *own* and how far it *leans* on the prior. `outputs.finish` puts them together.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

from distenc.spec.targets import Target

SUFFIXES = {"mean": "te", "count": "count", "share": "share", "variance": "var", "woe": "woe"}
#: The outputs that count rows. The classes of a target share them.
COUNTS = ("count", "share")


class Term(NamedTuple):
    #: One of the outputs, "own mean", "own variance", "lean" or "prior".
    kind: str
    channel: int


class Channel(NamedTuple):
    target: Target
    #: The class that counts as 1, or None if the labels are averaged as they are.
    counted: str | None

    @property
    def label(self) -> str | tuple[str, str | None]:
        """As the user writes it."""
        return (self.target.name, self.counted) if self.target.is_multiclass else self.target.name


@dataclass(frozen=True)
class Layout:
    targets: Sequence[Target]
    kinds: Sequence[str]
    parents: Sequence[int | None]

    @cached_property
    def channels(self) -> list[Channel]:
        return [Channel(target, counted) for target in self.targets for counted in target.counted]

    @property
    def label_names(self) -> list[str]:
        """The column in which each channel's labels travel."""
        return [f"label_{channel}" for channel in range(len(self.channels))]

    @cached_property
    def by_target(self) -> list[range]:
        """Each target's channels."""
        return [range(*ends) for ends in pairwise(accumulate((len(t.counted) for t in self.targets), initial=0))]

    @cached_property
    def outputs(self) -> list[Term]:
        """Those of one key."""
        return [
            Term(kind, channel)
            for channels in self.by_target
            for kind in self.kinds
            for channel in (channels[:1] if kind in COUNTS else channels)
        ]

    @cached_property
    def endings(self) -> list[str]:
        """What follows a key's name in each of its `outputs`."""
        return [f"{self.tag(channel, by_class=kind not in COUNTS)}_{SUFFIXES[kind]}" for kind, channel in self.outputs]

    def tag(self, channel: int, *, by_class: bool) -> str:
        """What tells a channel from the others in a column's name."""
        target, counted = self.channels[channel]
        return f"_{target.name}" * (len(self.targets) > 1) + f"_{counted}" * (by_class and target.is_multiclass)

    @cached_property
    def has_parents(self) -> bool:
        return any(parent is not None for parent in self.parents)

    @cached_property
    def terms(self) -> list[list[Term]]:
        """For each key."""
        if not self.has_parents:
            return [self.outputs] * len(self.parents)
        return [list(dict.fromkeys(self._terms(position))) for position in range(len(self.parents))]

    @cached_property
    def places(self) -> list[slice]:
        """Where each key's terms are among all."""
        return [slice(*ends) for ends in pairwise(accumulate(map(len, self.terms), initial=0))]

    def lean(self, channel: int) -> Term:
        """The classes of a target share it."""
        return Term("lean", next(channels[0] for channels in self.by_target if channel in channels))

    def _terms(self, position: int) -> list[Term]:
        terms = []
        for kind, channel in self.outputs:
            if self.parents[position] is not None and kind not in COUNTS:
                terms += [Term("own variance" if kind == "variance" else "own mean", channel), self.lean(channel)]
            elif position in self.parents and kind == "woe":
                terms += [Term(needed, channel) for needed in ("woe", "mean", "prior")]
            else:
                terms.append(Term(kind, channel))
        return terms
