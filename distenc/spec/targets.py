"""Targets, and their classes. A class is known by its text, which also names its output."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.spec.parameters import PARAMETERS, Form

MOST_CLASSES = 100

#: The parameters that hold for every target or are a dict by target, and their defaults.
_BY_TARGET = {name: one.defaults["mean"] for name, one in PARAMETERS.items() if one.form is Form.BY_TARGET}


@dataclass(frozen=True)
class Target:
    """A column of labels, with the parameters that say how to read it."""

    name: str
    target_type: str = "auto"
    positive: str | None = None
    #: The classes that the user has listed.
    classes: tuple[str, ...] | None = None
    #: The classes so far, listed or met in the data. A target of numbers has none, unless it is multiclass.
    known: tuple[str, ...] = field(default=(), compare=False, repr=False)

    @property
    def is_multiclass(self) -> bool:
        return self.target_type == "multiclass"

    @property
    def most_classes(self) -> int:
        return MOST_CLASSES if self.is_multiclass else 2

    @property
    def counted_classes(self) -> Sequence[str | None]:
        """For each of its channels, the class that counts as 1. None for labels that are averaged as they are."""
        if self.is_multiclass:
            return self.known
        return [max(self.known) if self.known and self.positive is None else self.positive]

    def has_classes(self, kind: str) -> bool:
        """Whether the values of a column of this kind are classes, and not numbers to average."""
        return self.is_multiclass or kind == "text"

    def with_classes(self, met: Iterable[str], *, is_batch: bool = False) -> Target:
        """The target once it has met the classes of some rows: all of them, or more than it may have.

        If the rows are a batch, the classes so far stay, and the rows may have no label at all.
        """
        met = set(met)
        before = self.known if is_batch else ()
        fixed = self.classes or (before if self.is_multiclass else ())
        if fixed and (new := met.difference(fixed)):
            raise InvalidValueError(
                f"The target {self.name!r} holds the class {min(new)!r}, which is not among {_shown(fixed)}. "
                "List every class in classes, and fit afresh."
            )
        known = fixed or _sorted({*met, *before}, by_number=self.is_multiclass)
        if self.is_multiclass:
            self._check_multiclass(known)
        else:
            self._check_two_classes(known, is_batch)
        return replace(self, known=known)

    def check_not_numbers(self, met: Sequence[str], text_advice: str) -> None:
        """Refuse two classes that are numbers as text, unless the user or an earlier fit has called them classes.

        Counted as 0 and 1, they would give other values than the numbers do.
        """
        if self.is_multiclass or self.positive is not None or self.known or len(met) != 2:
            return
        try:
            numbers = list(map(float, sorted(met)))
        except ValueError:
            return
        if numbers != [0, 1]:
            raise InvalidTypeError(
                f"The target {self.name!r} holds numbers as text ({_shown(sorted(met))}). Cast it to numbers or, if "
                f"they are classes, give an encoder the one that counts as 1 as positive.{text_advice}"
            )

    def _check_multiclass(self, known: Sequence[str]) -> None:
        if len(known) > MOST_CLASSES:
            raise InvalidValueError(
                f"The target {self.name!r} has more than {MOST_CLASSES} classes, the most that distenc takes. "
                "Group the rare ones, or if it is a quantity, drop target_type."
            )
        if len(known) < 2:
            has = f"only the class {known[0]!r}" if known else "no label"
            raise InvalidValueError(f"The multiclass target {self.name!r} has {has}. List its classes in classes.")

    def _check_two_classes(self, known: Sequence[str], is_batch: bool) -> None:
        if len(known) > 2:
            raise InvalidValueError(
                f"The target {self.name!r} is text with more than two classes ({_shown(known[:3])}, ...). "
                "Pass target_type='multiclass' for an output for each class, or cast it to numbers."
            )
        if self.positive is not None and self.positive not in known and (known or not is_batch):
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


#: What a `CountEncoder` adds up in place of a target. Every row has the label 1 in it, and no column holds it.
EVERY_ROW = Target("rows")


def targets_of(checked: Mapping[str, Any]) -> tuple[Target, ...]:
    """The targets of an encoder with these checked parameters."""
    names = checked["target"]
    settings: dict[str, dict[str, Any]] = {name: {} for name in names}
    for parameter, default in _BY_TARGET.items():
        value = checked[parameter]
        by_target = value if isinstance(value, Mapping) else dict.fromkeys(names, value)
        if foreign := [name for name in by_target if name not in names]:
            raise InvalidValueError(f"{parameter} has an entry for {foreign[0]!r}, which is no target.")
        for name in names:
            settings[name][parameter] = by_target.get(name, default)
    return tuple(_target(name, **settings[name]) for name in names)


def parameters_of(targets: Sequence[Target]) -> dict[str, Any]:
    """The parameters that give these targets, as a user would write them."""
    names = [target.name for target in targets]
    written: dict[str, Any] = {"target": names[0] if len(names) == 1 else names}
    for parameter, default in _BY_TARGET.items():
        values = [getattr(target, parameter) for target in targets]
        values = [list(value) if isinstance(value, tuple) else value for value in values]
        if all(value == values[0] for value in values):
            written[parameter] = values[0]
        else:
            written[parameter] = {name: value for name, value in zip(names, values, strict=True) if value != default}
    return written


def merged(sides: Sequence[Target]) -> Target:
    """One target, with the classes that it has had in several sets of labelled rows."""
    first = sides[0]
    if len({(bool(side.known), *side.counted_classes) for side in sides}) > 1:
        held = (f"the classes {list(side.known)}" if side.known else "numbers" for side in sides)
        raise InvalidValueError(
            f"The target {first.name!r} has held {' and then '.join(held)}. "
            "Give it the same in all rows, or list them in classes."
        )
    return first.with_classes([name for side in sides for name in side.known], is_batch=True)


def class_name(target: str, value: Any) -> str:
    """The text by which a value is known as a class. 7 and 7.0 are the same class."""
    if isinstance(value, str | bool | np.bool_):
        return str(value)
    if not (isinstance(value, Real) and float(value).is_integer()):
        raise InvalidTypeError(
            f"The target {target!r} cannot have {value!r} as a class. Classes are text, whole numbers or booleans."
        )
    return str(int(value))  # type: ignore[call-overload]


def class_value(name: str | None, kind: str) -> Any:
    """A class as a column of this kind would hold it, or None if it cannot."""
    if name is None or kind == "text":
        return name
    if kind == "booleans":
        return {"True": True, "False": False}.get(name)
    return int(name) if re.fullmatch(r"0|-?[1-9][0-9]*", name) else None


def _target(name: str, target_type: str, positive: str | None, classes: list[Any] | None) -> Target:
    if positive is not None and target_type == "multiclass":
        raise InvalidValueError(f"Each class of {name!r} has an output, so none is positive. Drop that parameter.")
    if classes is None:
        return Target(name, target_type, positive)
    listed = tuple(class_name(name, value) for value in classes)
    if len(set(listed)) < max(len(listed), 2):
        raise InvalidValueError(f"classes must list at least two classes and none twice, not {classes!r}.")
    if target_type != "multiclass" and not all(isinstance(value, str) for value in classes):
        raise InvalidValueError(f"The classes of {name!r} are not text, so they need target_type='multiclass'.")
    return Target(name, target_type, positive, listed).with_classes(())


def _sorted(names: set[str], *, by_number: bool) -> tuple[str, ...]:
    """Classes in their order. It is by number only if that is asked for, and all are whole numbers."""
    by_number = by_number and all(re.fullmatch(r"-?[0-9]{1,100}", name) for name in names)
    return tuple(sorted(sorted(names), key=int if by_number else str))


def _shown(classes: Sequence[str]) -> str:
    return ", ".join(map(repr, classes))
