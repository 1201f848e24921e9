"""The library's errors, and the wording of those that more than one engine raises."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_noted_warnings: ContextVar[list[str] | None] = ContextVar("noted warnings", default=None)


class DistencError(Exception):
    """Every error that distenc raises is one of these, and also the built-in error that fits."""


class InvalidValueError(DistencError, ValueError):
    """A parameter, a value in the data or a saved model cannot be used."""


class InvalidTypeError(DistencError, TypeError):
    """A parameter, a frame or a column has the wrong type."""


class InexactKeyError(InvalidTypeError, ValueError):
    """Numbers of two types cannot be matched, because floats do not hold them exactly."""


class MissingColumnError(InvalidValueError, KeyError):
    """A frame lacks a column, or an encoder lacks a key."""

    __str__ = Exception.__str__  # KeyError would put the message in quotes


class NotLaterError(InvalidValueError):
    """A batch that is to get training values starts no later than the model's latest row."""


class NoWorkDirError(InvalidValueError):
    """A cluster must keep tables in files, and has no folder for them."""


class NotFittedError(InvalidValueError, AttributeError):
    """The encoder has not been fitted."""


class ModelNotFoundError(DistencError, FileNotFoundError):
    """No saved model is at the path."""


class ConcurrentSaveError(DistencError, FileExistsError):
    """Another writer took the version that this one was about to write."""


class StoreError(DistencError, OSError):
    """The database of a `Live` cannot be reached, or has failed."""


def warn(message: str) -> None:
    """Warn of values that follow the rules, but are unlikely to be what was meant."""
    if (noted := _noted_warnings.get()) is not None and message not in noted:
        noted.append(message)
    warnings.warn(message, UserWarning, stacklevel=2)


@contextmanager
def noting_warnings(noted: list[str]) -> Iterator[None]:
    """Add this thread's warnings within the block to a list too."""
    token = _noted_warnings.set(noted)
    try:
        yield
    finally:
        _noted_warnings.reset(token)


# Each function below gives the message for one fault in the data.


def null_in(column: str, role: str) -> str:
    return f"The {role} column {column!r} holds a null or NaN. Fill it in or drop those rows."


def infinite_target(column: str) -> str:
    return f"The target {column!r} holds an infinite value. Clip it, or set it to null to leave the row unlabelled."


def infinite_value(column: str) -> str:
    return f"The value column {column!r} holds an infinite value. Clip it, or set it to null."


def too_large_to_add(column: str) -> str:
    return f"The labels in the target {column!r} are too large to add up. Scale them down."


def unseen_category(key: object) -> str:
    return (
        f"Key {key!r} holds a category that had no labelled row at fit, and unseen='error'. "
        "Fit on rows that have it, or choose another policy."
    )


def not_two_classes(column: str) -> str:
    return f"The output 'woe' is for two classes, but the target {column!r} holds numbers other than 0 and 1."


def not_text(column: str) -> str:
    return f"The target {column!r} mixes text and numbers, or has classes and is not text. Cast it to one type."


def bad_weight(column: str) -> str:
    return f"The weight column {column!r} holds a null, a negative or an infinite value in a labelled row. Correct it."


def early_label(label_time: object, order: str) -> str:
    return (
        f"The label_time column {label_time!r} is before the order column {order!r} in some row. A label cannot be "
        "known before its row's time, and a date is its midnight. Correct it."
    )


def label_without_time(label_time: str, order: str) -> str:
    return (
        f"The label_time column {label_time!r} is null in a row that has a label. If only one outcome has a time, give "
        "the other the end of its waiting time, as with SQL's coalesce or pandas' "
        f"frame[{label_time!r}].fillna(frame[{order!r}] + window), or take label_delay in its place. "
        "Where a label is not known yet, set the target to null."
    )


def missing_value(column: object) -> str:
    return f"Column {column!r} holds a missing value and missing='error'. Fill it in, or choose another policy."


def inexact_floats(column: object, bits: int) -> str:
    return (
        f"Column {column!r} matches integers against floats of 2**{bits} or more, which have lost digits. "
        "Read it as integers everywhere (in pandas, as 'Int64' if it has nulls)."
    )


def changed_input(what: str) -> str:
    """The message for a frame whose second read differs from its first. `what` says how."""
    return (
        f"The frame gave other rows when it was read again ({what}). This needs a stable input: "
        "read a fixed snapshot, or write the frame out first, as an id from monotonically_increasing_id() needs too. "
        "If only the rows' sequence varies, give order_by or fold_by."
    )


CHANGED_BLOCK = changed_input("a block of the order differs")


def lost_file(what: str) -> ModelNotFoundError:
    """The error for a file of a fit or of a model that a process cannot find."""
    return ModelNotFoundError(
        f"{what} cannot be found, or only in part. The driver and all workers must reach the same work_dir, and a "
        "loaded model's folder. A fit's own files last no longer than its process, so hand a model on by save and load."
    )


def new_category(key: object) -> str:
    return changed_input(f"key {key!r} has a category that was not counted")
