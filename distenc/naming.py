"""The name under which a public class is known."""

from __future__ import annotations

from typing import TypeVar

Class = TypeVar("Class", bound=type)


def public(class_: Class) -> Class:
    """Make pickles name a class as ``distenc.Name``, so that its own module stays free to move."""
    class_.__module__ = "distenc"
    return class_
