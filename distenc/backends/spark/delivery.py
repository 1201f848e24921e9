"""Giving Spark's tasks their arguments, and the parcels that wait for them in a store.

If each task fetched its own parcel from every sender's file, the requests would be the product of senders and
receivers. So a file of small parcels is read once, by one task, and Spark's shuffle deals them out. A large parcel is
worth a request of its own. Either way the requests grow only with the tasks and the bytes, and a lost worker loses
nothing that the store does not have.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import types as T

from distenc.backends.spark import lifetimes
from distenc.backends.spark.lazy import MOST_TASKS, Lazy, exchanged
from distenc.pieces.messages import Inbox, Message
from distenc.pieces.shelves import (
    Pickle,
    PickleInFile,
    Receipt,
    fetched,
    receipts_and_folders,
    remote_receipts,
    replaced,
)
from distenc.storage.work_folders import WorkFolder

#: A parcel of this number of bytes is worth a request.
LARGE_PARCEL_BYTES = 1 << 20
#: Up to this number of parcels are fetched from a file directly, which takes less time than a shuffle.
MOST_REQUESTS_PER_FILE = 2
#: One task sends this number of items into the shuffle.
_ITEMS_PER_TASK = 256


class _Wanted(NamedTuple):
    """A parcel, and the number of the item that has its receipt."""

    number: int
    receipt: PickleInFile


@dataclass(frozen=True)
class _Delivered:
    """A parcel's pickle on its way through the shuffle."""

    #: The URL of its file, and where it starts there.
    origin: tuple[str, int]
    receipt: Pickle


def delivered(session: SparkSession, items: Sequence[Any], most_tasks: int) -> Lazy:
    """Some items as results in their sequence. Their receipts for small parcels in a store now hold those parcels."""
    by_file = defaultdict(list)
    for number, item in enumerate(items):
        for receipt in remote_receipts(item):
            by_file[receipt.file.url].append(_Wanted(number, receipt))
    shuffled = list(filter(_is_worth_a_shuffle, by_file.values()))
    if not shuffled:
        return Lazy.of_items(session, items, most_tasks)
    own = Lazy.of_items(session, list(enumerate(items)), len(items) // _ITEMS_PER_TASK + 1).map(_to_its_task)
    parcels = Lazy.of_items(session, shuffled, most_tasks).map(_read_parcels)
    # Each item has a task of its own, whatever `most_tasks` is, since a task holds all that the shuffle sends it.
    return exchanged([own, parcels], len(items)).map(_with_parcels)


def frame_of_pieces(
    session: SparkSession,
    table_of: Callable[[Any], pa.Table],
    sources: Sequence[Sequence[Any]],
    schema: T.StructType,
    folders: Iterable[WorkFolder],
) -> DataFrame:
    """The lazy frame of the table that each source gives. The stages that their handles lead to run now.

    It keeps the shelves of those stages, and these further folders, for as long as it is in use.
    """
    items, shelf_folders = receipts_and_folders(sources)
    tables = delivered(session, items, MOST_TASKS).map(fetched).map(table_of)
    return lifetimes.keeping_folders(tables.as_rows(schema), {*folders, *shelf_folders})


def _is_worth_a_shuffle(parcels: Sequence[_Wanted]) -> bool:
    """Whether the parcels that are wanted of one file are too many and too small for a request each."""
    size_in_bytes = sum(receipt.stop - receipt.start for _, receipt in parcels)
    return len(parcels) > max(MOST_REQUESTS_PER_FILE, size_in_bytes / LARGE_PARCEL_BYTES)


# The functions below run in tasks.


def _to_its_task(numbered_item: tuple[int, Any]) -> list[Message]:
    return [Message.to(*numbered_item)]


def _read_parcels(parcels: Sequence[_Wanted]) -> list[Message]:
    """The parcels of one file, from one request, as messages to the items that want them."""
    file = parcels[0].receipt.file
    first = min(receipt.start for _, receipt in parcels)
    content = file.read_expected(first, max(receipt.stop for _, receipt in parcels))
    messages = []
    for number, receipt in parcels:
        pickled = content[receipt.start - first : receipt.stop - first]
        messages.append(Message.to(number, _Delivered((file.url, receipt.start), Pickle(pickled))))
    return messages


def _with_parcels(arrived: tuple[int, Inbox]) -> Any:
    """The item that has arrived at a task, with the parcels that arrived beside it in place of their receipts."""
    _, inbox = arrived
    (item,) = (content for content in inbox.contents if not isinstance(content, _Delivered))
    by_origin = {parcel.origin: parcel.receipt for parcel in inbox.of_class(_Delivered)}

    def delivered_receipt(receipt: Receipt) -> Receipt:
        if isinstance(receipt, PickleInFile):
            return by_origin.get((receipt.file.url, receipt.start), receipt)
        return receipt

    return replaced(item, delivered_receipt)
