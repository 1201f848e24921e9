"""Targets, and their classes. A class is known by its text, which also names its output."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from distenc import checks as parameters
from distenc.errors import InvalidTypeError, InvalidValueError

MOST_CLASSES = 100

#: The parameters that hold for every target, or are a dict by target, and their defaults.
BY_TARGET = {"target_type": "auto", "positive": None, "classes": None}


@dataclass(frozen=True)
class Target:
    name: str
    target_type: str = "auto"
    positive: str | None = None
    #: As they were given.
    classes: tuple[str, ...] | None = None
    #: The classes so far. A target of numbers or booleans has none, unless it is multiclass.
    known: tuple[str, ...] = field(default=(), compare=False, repr=False)

    @property
    def is_multiclass(self) -> bool:
        return self.target_type == "multiclass"

    @property
    def most_classes(self) -> int:
        return MOST_CLASSES if self.is_multiclass else 2

    @property
    def counted(self) -> Sequence[str | None]:
        """For each channel, the class that counts as 1. None for labels that are averaged as they are."""
        if self.is_multiclass:
            return self.known
        return [max(self.known) if self.known and self.positive is None else self.positive]

    def has_classes(self, kind: str) -> bool:
        """Whether the values of a column of this kind are classes, and not numbers to average."""
        return self.is_multiclass or kind == "text"

    def with_classes(self, found: Iterable[str], *, earlier: bool = False) -> Target:
        """Take in the classes of some rows: all of them, or more than it may have.

        With `earlier`, the classes so far stay, and rows without a label may have none.
        """
        found, before = set(found), self.known if earlier else ()
        fixed = self.classes or (before if self.is_multiclass else ())
        if fixed and (new := found.difference(fixed)):
            raise InvalidValueError(
                f"The target {self.name!r} holds the class {min(new)!r}, which is not among {_shown(fixed)}. "
                "List every class in classes, and fit afresh."
            )
        known = fixed or _sorted({*found, *before}, by_number=self.is_multiclass)
        if self.is_multiclass:
            self._check_multiclass(known)
        else:
            self._check_two_classes(known, earlier)
        return replace(self, known=known)

    def _check_multiclass(self, known: Sequence[str]) -> None:
        if len(known) > MOST_CLASSES:
            raise InvalidValueError(
                f"The target {self.name!r} has more than {MOST_CLASSES} classes, the most that distenc takes. "
                "Group the rare ones, or if it is a quantity, drop target_type."
            )
        if len(known) < 2:
            has = f"only the class {known[0]!r}" if known else "no label"
            raise InvalidValueError(f"The multiclass target {self.name!r} has {has}. List its classes in classes.")

    def _check_two_classes(self, known: Sequence[str], earlier: bool) -> None:
        if len(known) > 2:
            raise InvalidValueError(
                f"The target {self.name!r} is text with more than two classes ({_shown(known[:3])}, ...). "
                "Pass target_type='multiclass' for an output for each class, or cast it to numbers."
            )
        if self.positive is not None and self.positive not in known and (known or not earlier):
            has = f"has the classes {_shown(known)}" if known else "holds no text"
            remedy = (
                "If these rows lack it, list both in classes"
                if len(known) == 1
                else "Among several targets, give it as a dict by target"
            )
            raise InvalidValueError(f"positive is {self.positive!r}, but the target {self.name!r} {has}. {remedy}.")
        if len(known) == 1 and self.positive is None:
            raise InvalidValueError(
                f"The target {self.name!r} is text with the one class {_shown(known)}. Give rows of both classes, "
                "or give an encoder that one as positive."
            )


def targets_of(given: Mapping[str, Any]) -> tuple[Target, ...]:
    names = parameters.names("target", given["target"])
    for parameter in BY_TARGET:
        if isinstance(given[parameter], Mapping) and (foreign := [n for n in given[parameter] if n not in names]):
            raise InvalidValueError(f"{parameter} has an entry for {foreign[0]!r}, which is no target.")

    def own(name: str, parameter: str) -> Any:
        value = given[parameter]
        return value.get(name, BY_TARGET[parameter]) if isinstance(value, Mapping) else value

    return tuple(_target(name, *(own(name, parameter) for parameter in BY_TARGET)) for name in names)


def parameters_of(targets: Sequence[Target]) -> dict[str, Any]:
    """What `targets_of` would make them from."""
    given: dict[str, Any] = {"target": targets[0].name if len(targets) == 1 else [target.name for target in targets]}
    for parameter, default in BY_TARGET.items():
        values = {target.name: getattr(target, parameter) for target in targets}
        listed = {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}
        by_target = {name: value for name, value in listed.items() if value != default}
        given[parameter] = listed[targets[0].name] if len(set(values.values())) == 1 else by_target
    return given


def merged(sides: Sequence[Target]) -> Target:
    """One target, as several sets of labelled rows have held it."""
    first = sides[0]
    if len({(bool(side.known), *side.counted) for side in sides}) > 1:
        held = (f"the classes {list(side.known)}" if side.known else "numbers" for side in sides)
        raise InvalidValueError(
            f"The target {first.name!r} has held {' and then '.join(held)}. "
            "Give it the same in all rows, or list them in classes."
        )
    return first.with_classes([name for side in sides for name in side.known], earlier=True)


def class_name(target: str, value: Any) -> str:
    """7 and 7.0 are one class."""
    if isinstance(value, str | bool | np.bool_):
        return str(value)
    if not (isinstance(value, Real) and float(value).is_integer()):
        raise InvalidTypeError(
            f"The target {target!r} cannot have {value!r} as a class. Classes are text, whole numbers or booleans."
        )
    return str(int(value))  # type: ignore[call-overload]


def class_value(name: str, kind: str) -> Any:
    """A class as a column of this kind would hold it, or None if it cannot."""
    if kind == "text":
        return name
    if kind == "booleans":
        return {"True": True, "False": False}.get(name)
    return int(name) if re.fullmatch(r"0|-?[1-9][0-9]*", name) else None


def _target(name: str, target_type: Any, positive: Any, classes: Any) -> Target:
    target_type = parameters.choice("target_type", target_type, "auto", "multiclass")
    if positive is not None:
        positive = parameters.text("positive", positive, "a class of a text target")
        if target_type == "multiclass":
            raise InvalidValueError(f"Each class of {name!r} has an output, so none is positive. Drop that parameter.")
    if classes is None:
        return Target(name, target_type, positive)
    if not parameters.is_listing(classes):
        raise InvalidTypeError(f"classes must be a list, not {classes!r}.")
    given = list(classes)
    listed = tuple(class_name(name, value) for value in given)
    if len(set(listed)) < max(len(listed), 2):
        raise InvalidValueError(f"classes must list at least two classes and none twice, not {given!r}.")
    if target_type != "multiclass" and not all(isinstance(value, str) for value in given):
        raise InvalidValueError(f"The classes of {name!r} are not text, so they need target_type='multiclass'.")
    return Target(name, target_type, positive, listed).with_classes(())


def _sorted(names: set[str], *, by_number: bool) -> tuple[str, ...]:
    """By number only if all are whole numbers."""
    by_number = by_number and all(re.fullmatch(r"-?[0-9]{1,100}", name) for name in names)
    return tuple(sorted(sorted(names), key=int if by_number else str))


def _shown(classes: Sequence[str]) -> str:
    return ", ".join(map(repr, classes))
