"""What tasks send each other.

An address is an integer. From 0 up it is a shard's number. Below 0 it is the driver, or a *bucket*: the task that adds
up all categories whose hash leaves one remainder.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from distenc.stats.grouping import rows_by_number
from distenc.stats.statistics import Statistics

DRIVER = -1

Content = TypeVar("Content")
Self = TypeVar("Self", bound="Divisible")


def bucket_address(bucket: Any) -> Any:
    """The address of a bucket, or an array of addresses for an array of buckets."""
    return -2 - bucket


def bucket_at(address: int) -> int | None:
    """The bucket that has an address, or None if it is a shard's or the driver's."""
    return -2 - address if address < DRIVER else None


class Divisible(ABC):
    """The content of a message that has rows, which may go separate ways and join others on the way."""

    @property
    def kind(self) -> Hashable:
        """Contents of the same class and kind can be joined."""
        return None

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows."""

    @abstractmethod
    def take(self: Self, rows: NDArray[np.int64]) -> Self:
        """The content with only the rows at these positions."""

    @classmethod
    @abstractmethod
    def join(cls: type[Self], parts: Sequence[Self]) -> Self:
        """The rows of several contents, end to end."""


@dataclass(frozen=True)
class TableRows(Divisible):
    """Rows of one table: in a fit, that of the waiting labels, and in a merge, that of a large key."""

    rows: Statistics

    @classmethod
    def join(cls, parts: Sequence[TableRows]) -> TableRows:
        return cls(Statistics.join([part.rows for part in parts]))

    def __len__(self) -> int:
        return len(self.rows)

    def __sizeof__(self) -> int:
        return self.rows.__sizeof__()

    @property
    def kind(self) -> Hashable:
        return self.rows.types

    def take(self, rows: NDArray[np.int64]) -> TableRows:
        return TableRows(self.rows.take(rows))


@dataclass(frozen=True, eq=False)
class Message:
    """Something on its way from one task to others."""

    #: For a `Divisible` content, the address of each row. Any other content has one address.
    addresses: NDArray[np.int64]
    content: Any

    @classmethod
    def to(cls, address: int, content: Any) -> Message:
        """A message whose content all goes to one address."""
        return cls(np.full(len(content) if isinstance(content, Divisible) else 1, address, np.int64), content)

    def __sizeof__(self) -> int:
        return int(self.addresses.nbytes + self.content.__sizeof__())

    def split(self, groups: NDArray[np.int64]) -> Iterator[tuple[int, Message]]:
        """A message for each group of rows, given each row's group."""
        for group, rows in rows_by_number(groups).items():
            is_whole = len(rows) == len(self.addresses)
            yield group, self if is_whole else Message(self.addresses[rows], self.content.take(rows))


@dataclass(frozen=True)
class Inbox:
    """All that was sent to one address."""

    address: int
    contents: list[Any]

    @classmethod
    def of(cls, address: int, contents: Iterable[Any]) -> Inbox:
        """The inbox of these contents, with those joined that can be."""
        return cls(address, [message.content for message in joined(Message.to(address, one) for one in contents)])

    def __sizeof__(self) -> int:
        return sum(content.__sizeof__() for content in self.contents)

    def of_class(self, class_: type[Content]) -> list[Content]:
        """The contents that are of one class."""
        return [content for content in self.contents if isinstance(content, class_)]


def joined(messages: Iterable[Message]) -> list[Message]:
    """The same contents and addresses in as few messages as can hold them. Rows keep their sequence."""
    result = []
    by_kind = defaultdict(list)
    for message in messages:
        if isinstance(message.content, Divisible):
            by_kind[type(message.content), message.content.kind].append(message)
        else:
            result.append(message)
    for (class_, _), alike in by_kind.items():
        if len(alike) == 1:
            result += alike
        else:
            addresses = np.concatenate([message.addresses for message in alike])
            result.append(Message(addresses, class_.join([message.content for message in alike])))
    return result
