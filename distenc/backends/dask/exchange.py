"""Every task to every task, through Dask's shuffle. Large keys are merged and looked up this way.

A *bucket* is the categories whose hash leaves one remainder. No task holds more than a bucket.
"""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from distenc.backends.dask.graph import Graph, Task, untouched_objects


def exchange(graph: Graph, senders: Sequence[Task], receivers: int) -> list[Task]:
    """Each sender gives a list with a letter for each receiver. They arrive by sender."""
    packed = [graph.add(_pack, sender, at) for at, sender in enumerate(senders)]
    with untouched_objects():
        frame = graph.frame(packed, _pack([None], 0).iloc[:0])
        moved = graph.partitions(frame.set_index("receiver", divisions=list(range(receivers + 1))))
    return [graph.add(_unpack, part) for part in moved]


def _pack(letters: list[Any], sender: int) -> pd.DataFrame:
    pickled = pd.Series(list(map(pickle.dumps, letters)), dtype=object)
    return pd.DataFrame({"receiver": np.arange(len(letters)), "sender": sender, "letter": pickled})


def _unpack(letters: pd.DataFrame) -> list[Any]:
    return [pickle.loads(letter) for letter in letters.sort_values("sender")["letter"]]
