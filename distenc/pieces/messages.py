"""What tasks send each other. An *address* is the number of a task in the next stage."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from distenc.stats.grouping import rows_by_number
from distenc.stats.statistics import Statistics

Content = TypeVar("Content")
Self = TypeVar("Self", bound="Divisible")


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


#: What one task has sent to one address: the contents of its messages, or None for nothing.
Parcel = list[Any] | None


class Result(NamedTuple):
    """What a task gives."""

    #: What the driver is told.
    report: Any = None
    messages: Sequence[Message] = ()
    #: What stays with the workers, for one task of a later stage.
    kept: Any = None


@dataclass(frozen=True)
class Inbox:
    """All that was sent to one address."""

    contents: list[Any]

    @classmethod
    def of(cls, parcels: Iterable[Parcel]) -> Inbox:
        """The inbox of some parcels, with those contents joined that can be."""
        contents = (content for parcel in parcels for content in parcel or ())
        return cls([message.content for message in joined(Message.to(0, content) for content in contents)])

    def of_class(self, class_: type[Content]) -> list[Content]:
        """The contents that are of one class."""
        return [content for content in self.contents if isinstance(content, class_)]


def joined(messages: Iterable[Message]) -> list[Message]:
    """As few messages as can hold the contents and addresses of these. Rows keep their sequence."""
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
