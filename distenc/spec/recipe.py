"""An encoder's parameters, checked and frozen. This is what travels to workers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from distenc import checks as parameters
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.spec import keys as bins
from distenc.spec import targets
from distenc.spec.keys import Binned, Member
from distenc.spec.layout import SUFFIXES, Layout
from distenc.spec.schemes import Ordered, Scheme
from distenc.spec.targets import Target
from distenc.spec.timing import Timing
from distenc.stats.categories import Key
from distenc.stats.smoothing import Sigmoid

_PLAIN_PARAMETERS = ("smoothing", "prior", "min_count", "unseen", "missing", "weight", "prefix", "dtype")


@dataclass(frozen=True)
class Recipe:
    keys: tuple[Key, ...]
    targets: tuple[Target, ...]
    scheme: Scheme
    smoothing: float | Sigmoid | str
    prior: float | str
    min_count: int
    unseen: str
    missing: str
    weight: str | None
    #: The parameter `outputs`.
    kinds: tuple[str, ...]
    #: For each key, the position of its parent.
    parents: tuple[int | None, ...]
    prefix: str
    dtype: str

    @classmethod
    def of(cls, given: Mapping[str, Any], scheme: Scheme) -> Recipe:
        """Check the parameters that all encoders share."""
        smoothing, prior, keys = given["smoothing"], given["prior"], keys_of(given["columns"])
        if not isinstance(smoothing, Sigmoid) and smoothing != "auto":
            smoothing = parameters.number("smoothing", smoothing, least=0, expected="a number, a Sigmoid or 'auto'")
        if prior not in ("mean", "visible"):
            prior = parameters.number("prior", prior, expected="a number, 'mean' or 'visible'")
        recipe = cls(
            keys=keys,
            targets=targets.targets_of(given),
            scheme=scheme,
            smoothing=smoothing,
            prior=prior,
            min_count=parameters.integer("min_count", given["min_count"], least=0),
            unseen=parameters.choice("unseen", given["unseen"], "prior", "null", "error"),
            missing=parameters.choice("missing", given["missing"], "category", "prior", "null", "error"),
            weight=None if given["weight"] is None else parameters.text("weight", given["weight"]),
            kinds=_kinds(given["outputs"]),
            parents=_parents(given["parents"], keys),
            prefix=parameters.text("prefix", given["prefix"], "text"),
            dtype=_dtype(given["dtype"]),
        )
        if recipe.timing.fades and not (isinstance(smoothing, float) and smoothing > 0):
            raise InvalidValueError(
                f"half_life needs a number above 0 as smoothing, not {smoothing!r}: faded labels give way to the prior."
            )
        recipe._check_targets()
        recipe._check_names()
        return recipe

    @property
    def parameters(self) -> dict[str, Any]:
        """What `of` would make it from."""
        children = ((key, at) for key, at in zip(self.keys, self.parents, strict=True) if at is not None)
        return {
            "columns": list(map(label, self.keys)),
            **targets.parameters_of(self.targets),
            **{name: getattr(self, name) for name in _PLAIN_PARAMETERS},
            "outputs": self.kinds[0] if len(self.kinds) == 1 else list(self.kinds),
            "parents": {label(key): label(self.keys[at]) for key, at in children} or None,
        }

    @cached_property
    def timing(self) -> Timing:
        return self.scheme.timing if isinstance(self.scheme, Ordered) else Timing()

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.targets, self.kinds, self.parents)

    @cached_property
    def outputs(self) -> list[str]:
        return [name for key in self.keys for name in self.outputs_of(key)]

    def outputs_of(self, key: Key) -> list[str]:
        stem = self.prefix + "__".join(map(bins.title, key))
        return [stem + ending for ending in self.layout.endings]

    @property
    def shape(self) -> tuple[int, int]:
        """The channels and the fields of its sums."""
        fields = 5 if self.timing.fades else 4 if "variance" in self.kinds else 2 if self.weight is None else 3
        return len(self.layout.channels), fields

    @property
    def overall_shape(self) -> tuple[int, int]:
        """That of the sums of all labels together, of which "auto" needs the squares."""
        return (self.shape[0], 4) if self.smoothing == "auto" else self.shape

    @cached_property
    def members(self) -> list[str]:
        """The columns that scoring reads."""
        return list(dict.fromkeys(map(bins.source, self.key_members)))

    @cached_property
    def key_members(self) -> list[Member]:
        return list(dict.fromkeys(member for key in self.keys for member in key))

    @property
    def inputs(self) -> list[str]:
        """The columns that fitting reads."""
        weight = [] if self.weight is None else [self.weight]
        names = [*self.members, *(t.name for t in self.targets), *weight, *self.scheme.columns, *self.timing.columns]
        return list(dict.fromkeys(names))

    def with_classes(self, found: Sequence[Iterable[str]], *, earlier: bool = False) -> Recipe:
        """Take in each target's classes. See `Target.with_classes`."""
        taken = (target.with_classes(own, earlier=earlier) for target, own in zip(self.targets, found, strict=True))
        recipe = replace(self, targets=tuple(taken))
        if any(target.is_multiclass for target in self.targets):
            recipe._check_names()
        return recipe

    def difference(self, other: Recipe) -> str | None:
        """In words, a parameter in which the two differ."""
        if all(getattr(self, field.name) == getattr(other, field.name) for field in fields(self)):
            return None
        sides = ({**r.parameters, **vars(r.timing), "their order or folds": r.scheme}.items() for r in (self, other))
        return next(f"{name} ({a!r} and {b!r})" for (name, a), (_, b) in zip(*sides, strict=True) if a != b)

    def _check_targets(self) -> None:
        if self.timing.label_time in self.members and self.timing.label_time not in self.scheme.columns:
            raise InvalidValueError(
                f"The label_time column {self.timing.label_time!r} is also a key, but no row knows it at its own time. "
                "Take it out of columns."
            )
        for target in self.targets:
            if target.name in self.members:
                raise InvalidValueError(
                    f"The target {target.name!r} is also a key, which leaks it. Take it out of columns."
                )
            if target.name == self.weight:
                raise InvalidValueError(f"The target {target.name!r} is also the weight. Weigh by another column.")
            if target.name in self.scheme.columns:
                raise InvalidValueError(
                    f"The {self.scheme.role} comes from the target {target.name!r}, which leaks it. "
                    "Use a time or an id."
                )
            if target.is_multiclass and not isinstance(self.prior, str):
                raise InvalidValueError(
                    f"One number cannot be the prior of every class of {target.name!r}. Take 'mean' or 'visible'."
                )
            if target.is_multiclass and "woe" in self.kinds:
                raise InvalidValueError(f"The output 'woe' is for two classes, and {target.name!r} is multiclass.")
        if "woe" in self.kinds and not isinstance(self.prior, str) and not 0 <= self.prior <= 1:
            raise InvalidValueError(f"The output 'woe' needs a prior from 0 to 1, not {self.prior!r}.")

    def _check_names(self) -> None:
        for output, uses in Counter(self.outputs).most_common(1):
            rivals = [repr(label(key)) for key in self.keys if output in self.outputs_of(key)] if uses > 1 else []
            if rivals:
                who = f"The keys {' and '.join(rivals)}" if len(rivals) > 1 else "Two targets or classes"
                raise InvalidValueError(f"{who} would both write {output!r}. Drop or rename one.")


def label(key: Key) -> Member | Key:
    """A key as the user writes it."""
    return key[0] if len(key) == 1 else key


def key_of(parameter: str, given: Any) -> Key:
    listed = given if parameters.is_listing(given) else [given]
    key = tuple(member if isinstance(member, Binned) else parameters.text(parameter, member) for member in listed)
    if not key or len(set(key)) < len(key):
        raise InvalidValueError(f"{parameter} must name at least one column and none twice, not {given!r}.")
    return key


def keys_of(columns: Any) -> tuple[Key, ...]:
    if isinstance(columns, tuple):
        raise InvalidTypeError(
            f"columns={columns!r} is ambiguous. "
            f"Write {list(columns)!r} for separate keys, or [{columns!r}] for a cross."
        )
    if not parameters.is_listing(columns):
        raise InvalidTypeError(f"columns must be a list, such as ['city', ('city', 'shop')], not {columns!r}.")
    keys = tuple(key_of("Each key in columns", key) for key in columns)
    if not keys:
        raise InvalidValueError("columns is empty. List at least one key.")
    return keys


def _kinds(outputs: Any) -> tuple[str, ...]:
    listed = outputs if parameters.is_listing(outputs) else [outputs]
    kinds = tuple(parameters.choice("Each of outputs", kind, *SUFFIXES) for kind in listed)
    if not kinds or len(set(kinds)) < len(kinds):
        raise InvalidValueError(f"outputs must list at least one output and none twice, not {outputs!r}.")
    return kinds


def _parents(given: Any, keys: Sequence[Key]) -> tuple[int | None, ...]:
    if not isinstance(given, Mapping | None):
        raise InvalidTypeError(f"parents must be a dict, such as {{'city': 'region'}}, not {given!r}.")
    parents: list[int | None] = [None] * len(keys)
    for pair in given.items() if given else ():
        child, parent = (key_of("Each key in parents", key) for key in pair)
        for key in {child, parent}.difference(keys):
            raise InvalidValueError(
                f"parents names {label(key)!r}, which is not a key. Write it as in columns, or list it there too."
            )
        parents[keys.index(child)], path = keys.index(parent), [keys.index(child)]
        while (next_ := parents[path[-1]]) is not None:
            path.append(next_)
            if next_ == path[0]:
                cycle = " -> ".join(repr(label(keys[at])) for at in path)
                raise InvalidValueError(f"parents has a cycle: {cycle}. One of these keys must have no parent.")
    return tuple(parents)


def _dtype(dtype: Any) -> str:
    if isinstance(dtype, np.dtype) or dtype in (np.float32, np.float64):
        dtype = np.dtype(dtype).name
    return parameters.choice("dtype", dtype, "float64", "float32")
