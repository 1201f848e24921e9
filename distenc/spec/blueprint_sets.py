"""The blueprints of the encoders that share one job."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from distenc.spec.blueprint import Blueprint
from distenc.spec.visibility import leading


@dataclass(frozen=True)
class BlueprintSet:
    """A blueprint for each encoder of a job. An encoder's *number* is its place here. A lone one is a set of one."""

    blueprints: tuple[Blueprint, ...]
    #: Further columns that the job's tasks read.
    beside: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[Blueprint]:
        return iter(self.blueprints)

    def __len__(self) -> int:
        return len(self.blueprints)

    def with_each(self, **changes: bool) -> BlueprintSet:
        """The set with other values in some fields of every blueprint."""
        return replace(self, blueprints=tuple(replace(blueprint, **changes) for blueprint in self))  # type: ignore[arg-type]

    @cached_property
    def lead(self) -> Blueprint:
        """The blueprint that decides the job's order, and so its blocks."""
        return self.blueprints[leading([blueprint.visibility for blueprint in self])]

    @cached_property
    def inputs(self) -> Sequence[str]:
        """The columns that fitting reads."""
        return list(dict.fromkeys([*(name for blueprint in self for name in blueprint.inputs), *self.beside]))

    @cached_property
    def key_columns(self) -> Sequence[str]:
        return list(dict.fromkeys(name for blueprint in self for name in blueprint.key_columns))

    @cached_property
    def scored_columns(self) -> Sequence[str]:
        """The columns that scoring reads."""
        return list(dict.fromkeys(name for blueprint in self for name in blueprint.scored_columns))

    @cached_property
    def outputs(self) -> Sequence[str]:
        """The names of all output columns, an encoder at a time."""
        return [name for blueprint in self for name in blueprint.outputs]

    @property
    def dtype(self) -> str:
        """The type of the outputs, which all encoders share."""
        return self.lead.dtype
