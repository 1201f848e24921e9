"""What tasks send each other. An *address* is the number of a task in the next stage."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from distenc.stats.grouping import as_selection, rows_by_number
from distenc.stats.statistics import Statistics

Content = TypeVar("Content")
Item = TypeVar("Item")
Self = TypeVar("Self", bound="Divisible")

#: A content is large if each address gets more rows of it than this. Joining such contents would save nothing.
_LARGE_PART = 1000


class Divisible(ABC):
    """The content of a message that has rows, which may go separate ways and join others on the way."""

    @property
    def kind(self) -> Hashable:
        """Contents of the same class and kind can be joined."""
        return None

    @property
    def topic(self) -> Hashable:
        """What the receiver sorts contents by, such as their key. Large ones are joined only if it is the same."""
        return None

    @abstractmethod
    def __len__(self) -> int:
        """The number of rows."""

    @abstractmethod
    def take(self: Self, rows: NDArray[np.int64]) -> Self:
        """The content with only the rows at these positions."""

    def divided(self: Self, groups: Sequence[NDArray[np.int64]]) -> list[Self]:
        """A content for each of some groups of rows, as `take` gives it."""
        return list(map(self.take, groups))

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
class OfEncoder(Divisible):
    """Any content, with the number of the encoder that it belongs to. It divides and joins as the content does."""

    number: int
    content: Any

    @classmethod
    def join(cls, parts: Sequence[OfEncoder]) -> OfEncoder:
        return cls(parts[0].number, _joined_contents([part.content for part in parts]))

    def __len__(self) -> int:
        return len(self.content) if isinstance(self.content, Divisible) else 1

    def __sizeof__(self) -> int:
        return int(self.content.__sizeof__())

    @property
    def kind(self) -> Hashable:
        return (self.number, type(self.content), self.content.kind) if isinstance(self.content, Divisible) else self

    @property
    def topic(self) -> Hashable:
        return self.content.topic if isinstance(self.content, Divisible) else None

    def take(self, rows: NDArray[np.int64]) -> OfEncoder:
        return OfEncoder(self.number, self.content.take(rows))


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

    def of_encoder(self, number: int) -> Message:
        """The message, marked as that of one encoder of a job."""
        return Message(self.addresses, OfEncoder(number, self.content))

    def split(self, groups: NDArray[np.int64]) -> Iterator[tuple[int, Message]]:
        """A message for each group of rows, given each row's group."""
        rows_by_group = rows_by_number(groups)
        if len(rows_by_group) <= 1:
            for group in rows_by_group:
                yield group, self
            return
        contents = self.content.divided(list(rows_by_group.values()))
        for (group, rows), content in zip(rows_by_group.items(), contents, strict=True):
            yield group, Message(self.addresses[as_selection(rows)], content)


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
        return cls([_joined_contents(alike) for alike in _by_kind(contents, lambda content: content, _LARGE_PART)])

    def of_encoder(self, number: int) -> Inbox:
        """The contents that are marked as those of one encoder, without their marks."""
        return Inbox([marked.content for marked in self.of_class(OfEncoder) if marked.number == number])

    def of_class(self, class_: type[Content]) -> list[Content]:
        """The contents that are of one class."""
        return [content for content in self.contents if isinstance(content, class_)]


def joined(messages: Iterable[Message], addresses: int) -> list[Message]:
    """Fewer messages with the same contents, which are to be divided among this number of addresses."""
    result = []
    for alike in _by_kind(messages, attrgetter("content"), addresses * _LARGE_PART):
        if len(alike) == 1:
            result += alike
            continue
        all_addresses = np.concatenate([message.addresses for message in alike])
        result.append(Message(all_addresses, _joined_contents([message.content for message in alike])))
    return result


def _by_kind(items: Iterable[Item], content_of: Callable[[Item], Any], large_size: int) -> list[list[Item]]:
    """Some items in groups whose contents are to be joined. One that is not `Divisible` is a group of its own."""
    alone = []
    by_kind = defaultdict(list)
    for item in items:
        content = content_of(item)
        if isinstance(content, Divisible):
            topic = content.topic if len(content) > large_size else None
            by_kind[type(content), content.kind, topic].append(item)
        else:
            alone.append([item])
    return [*alone, *by_kind.values()]


def _joined_contents(alike: Sequence[Any]) -> Any:
    return alike[0] if len(alike) == 1 else type(alike[0]).join(alike)
