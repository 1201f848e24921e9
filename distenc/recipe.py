"""An encoder's parameters, checked and frozen. This is what travels to workers."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from distenc import parameters
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.keys import Key
from distenc.schemes import Scheme
from distenc.smoothing import Sigmoid

SHARED_PARAMETERS = ("target", "smoothing", "prior", "min_count", "unseen", "missing", "positive", "prefix", "dtype")


@dataclass(frozen=True)
class Recipe:
    keys: tuple[Key, ...]
    target: str
    scheme: Scheme
    smoothing: float | Sigmoid | str
    prior: float | str
    min_count: int
    unseen: str
    missing: str
    positive: str | None
    prefix: str
    dtype: str
    #: A text target's classes in sort order, once they are known.
    classes: tuple[str, ...] = ()

    @classmethod
    def of(cls, given: dict[str, Any], scheme: Scheme) -> Recipe:
        """Check the parameters that all encoders share."""
        smoothing, prior, positive = given["smoothing"], given["prior"], given["positive"]
        if not isinstance(smoothing, Sigmoid) and smoothing != "auto":
            smoothing = parameters.number("smoothing", smoothing, least=0, expected="a number, a Sigmoid or 'auto'")
        if prior not in ("mean", "visible"):
            prior = parameters.number("prior", prior, expected="a number, 'mean' or 'visible'")
        recipe = cls(
            keys=_keys(given["columns"]),
            target=parameters.text("target", given["target"]),
            scheme=scheme,
            smoothing=smoothing,
            prior=prior,
            min_count=parameters.integer("min_count", given["min_count"], least=0),
            unseen=parameters.choice("unseen", given["unseen"], "prior", "null", "error"),
            missing=parameters.choice("missing", given["missing"], "category", "prior", "null", "error"),
            positive=None if positive is None else parameters.text("positive", positive, "a class of a text target"),
            prefix=parameters.text("prefix", given["prefix"], "text"),
            dtype=_dtype(given["dtype"]),
        )
        recipe._check_names()
        return recipe

    @cached_property
    def outputs(self) -> list[str]:
        return list(map(self.output, self.keys))

    def output(self, key: Key) -> str:
        return f"{self.prefix}{'__'.join(key)}_te"

    @cached_property
    def members(self) -> list[str]:
        """The columns that scoring reads."""
        return list(dict.fromkeys(name for key in self.keys for name in key))

    @property
    def inputs(self) -> list[str]:
        """The columns that fitting reads."""
        return list(dict.fromkeys([*self.members, self.target, *self.scheme.columns]))

    @property
    def positive_class(self) -> str | None:
        """The class that counts as 1, if the target is text."""
        return self.classes[-1] if self.classes and self.positive is None else self.positive

    def with_classes(self, found: list[str], *, earlier: bool = False) -> Recipe:
        """Take in the classes of the target: none unless it is text, and any three if it has more.

        With `earlier`, the classes so far stay, and rows without a label may have none.
        """
        classes = tuple(sorted({*found, *(self.classes if earlier else ())}))
        shown = ", ".join(map(repr, classes))
        if len(classes) > 2:
            raise InvalidValueError(
                f"The target {self.target!r} is text with more than two classes ({shown}, ...). "
                "Cast it to numbers, or encode a boolean column for each class."
            )
        if self.positive is not None and self.positive not in classes and (classes or not earlier):
            has = f"has the classes {shown}" if classes else "holds no text"
            raise InvalidValueError(f"positive is {self.positive!r}, but the target {self.target!r} {has}.")
        if len(classes) == 1 and self.positive is None:
            raise InvalidValueError(
                f"The target {self.target!r} is text with the one class {shown}. Fit on rows of both classes, "
                "or pass it as positive."
            )
        return replace(self, classes=classes)

    def difference(self, other: Recipe) -> str | None:
        """In words, a parameter in which the two differ."""
        for name in (field.name for field in fields(self) if field.name != "classes"):
            if (own := getattr(self, name)) != (others := getattr(other, name)):
                called = {"keys": "columns", "scheme": "their order or folds"}.get(name, name)
                return f"{called} ({own!r} and {others!r})"
        return None

    def _check_names(self) -> None:
        if self.target in self.members:
            raise InvalidValueError(
                f"The target {self.target!r} is also a key, which leaks it. Take it out of columns."
            )
        if self.target in self.scheme.columns:
            raise InvalidValueError(
                f"The {self.scheme.role} comes from the target {self.target!r}, which leaks it. Use a time or an id."
            )
        output, uses = Counter(self.outputs).most_common(1)[0]
        if uses > 1:
            rivals = " and ".join(
                repr(label(key)) for key, name in zip(self.keys, self.outputs, strict=True) if name == output
            )
            raise InvalidValueError(f"The keys {rivals} would both write {output!r}. Drop or rename one.")


def label(key: Key) -> str | Key:
    """A key as the user writes it."""
    return key[0] if len(key) == 1 else key


def _keys(columns: Any) -> tuple[Key, ...]:
    if isinstance(columns, tuple):
        raise InvalidTypeError(
            f"columns={columns!r} is ambiguous. "
            f"Write {list(columns)!r} for separate keys, or [{columns!r}] for a cross."
        )
    if not parameters.is_listing(columns):
        raise InvalidTypeError(f"columns must be a list, such as ['city', ('city', 'shop')], not {columns!r}.")
    keys = tuple(parameters.names("Each key in columns", key) for key in columns)
    if not keys:
        raise InvalidValueError("columns is empty. List at least one key.")
    return keys


def _dtype(dtype: Any) -> str:
    if isinstance(dtype, np.dtype) or dtype in (np.float32, np.float64):
        dtype = np.dtype(dtype).name
    return parameters.choice("dtype", dtype, "float64", "float32")
