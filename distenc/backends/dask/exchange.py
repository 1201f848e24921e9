"""Every task to every task, through Dask's shuffle. Large keys are merged and looked up this way.

A *bucket* is the categories whose hash leaves one remainder. No task holds more than a bucket.
"""

from __future__ import annotations

import operator
import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from distenc.backends.dask.graph import Graph, Task, untouched_objects

#: With more, a task for each letter would weigh on the scheduler.
MOST_LETTERS_PER_RECEIVER = 8


def exchange(graph: Graph, senders: Sequence[Task], receivers: int) -> list[Task]:
    """Each sender gives a list with a letter for each receiver, or a dict for some. They arrive by sender."""
    packed = [graph.add(_pack, sender, at) for at, sender in enumerate(senders)]
    with untouched_objects():
        frame = graph.frame(packed, _pack([None], 0).iloc[:0])
        moved = graph.partitions(frame.set_index("receiver", divisions=list(range(receivers + 1))))
    return [graph.add(_unpack, part) for part in moved]


def exchange_now(graph: Graph, senders: Sequence[Task], receivers: int) -> list[Task]:
    """The same for dicts, which are persisted first. If their letters are few, those skip the shuffle."""
    graph.persist(senders)
    addresses = graph.compute([graph.add(list, sender) for sender in senders])
    if sum(map(len, addresses)) > MOST_LETTERS_PER_RECEIVER * receivers:
        return exchange(graph, senders, receivers)
    letters: list[list[Task]] = [[] for _ in range(receivers)]
    for sender, own in zip(senders, addresses, strict=True):
        for address in own:
            letters[address].append(graph.add(operator.getitem, sender, address))
    return [graph.add(list, own) for own in letters]


def _pack(letters: list[Any] | dict[int, Any], sender: int) -> pd.DataFrame:
    addressed = letters if isinstance(letters, dict) else dict(enumerate(letters))
    pickled = pd.Series([pickle.dumps(letter) for letter in addressed.values()], dtype=object)
    return pd.DataFrame({"receiver": np.array(list(addressed), np.int64), "sender": sender, "letter": pickled})


def _unpack(letters: pd.DataFrame) -> list[Any]:
    return [pickle.loads(letter) for letter in letters.sort_values("sender")["letter"]]
