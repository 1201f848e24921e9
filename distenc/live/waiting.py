"""A model's waiting labels as marks: for each category and arrival, the sums of its labels that arrive by then.

So a row reads one mark for each key, however many labels have arrived since the model's clock.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from distenc.kernels.arrays import Floats
from distenc.live import entries
from distenc.live.bulk import places_of, scratch_table, sums_as_bytes
from distenc.live.served import ServedEncoder
from distenc.live.stores import in_batches
from distenc.model.model import Model
from distenc.spec.visibility import ALL_ROWS
from distenc.stats.formulas import pooled
from distenc.values.late_labels import LateLabels


def marks_of(encoder: ServedEncoder, model: Model, generation: int) -> Iterator[list[bytes]]:
    """The marks of one encoder's model, some at a time."""
    prefix = entries.numbered(entries.WAITING, generation)
    with closing(scratch_table("place BLOB, stamp BLOB, sums BLOB")) as scratch:
        scratch.executemany("INSERT INTO scratch VALUES (?, ?, ?)", _arrivals(encoder, model))
        # The last arrival of each batch goes on to the next one, which may have more of its category or even its time.
        carried: list[tuple[bytes, bytes, bytes]] = []
        for batch in in_batches(scratch.execute("SELECT * FROM scratch ORDER BY place, stamp")):
            places, stamps, own_sums = zip(*carried, *batch, strict=True)
            sums = np.frombuffer(b"".join(own_sums)).reshape(-1, *encoder.shape)
            running_sums = sums_as_bytes(_running(sums, np.array(places, object))).to_pylist()
            last_by_arrival = {
                (place, stamp): sums for place, stamp, sums in zip(places, stamps, running_sums, strict=True)
            }
            *finished, last = ((*arrival, sums) for arrival, sums in last_by_arrival.items())
            carried = [last]
            if finished:
                yield [b"".join((prefix, *mark)) for mark in finished]
        if carried:
            yield [b"".join((prefix, *carried[0]))]


def _arrivals(encoder: ServedEncoder, model: Model) -> Iterator[tuple[bytes, bytes, bytes]]:
    """For each table, category and arrival in each part of the waiting labels: its place, its stamp and its sums."""
    blueprint = model.recipe.blueprint
    for part in (part for table in model.overall.waiting for part in table.parts()):
        late = LateLabels.from_waiting(part, blueprint)
        labels = late.weighted(blueprint)
        for table_name, key in zip(encoder.tables, [*model.recipe.keys, ALL_ROWS], strict=True):
            by_arrival = labels.by_category([*late.key(key), pa.chunked_array([late.arrivals])])[1].labelled()
            *members, arrivals = by_arrival.categories
            places = places_of(table_name, members, len(by_arrival)).to_pylist()
            stamps = map(entries.stamp, arrivals.to_numpy().tolist())
            yield from zip(places, stamps, sums_as_bytes(by_arrival.sums).to_pylist(), strict=True)


def _running(sums: Floats, places: NDArray[np.object_]) -> Floats:
    """For each of some sums that are sorted by place, it and all earlier ones of its place together."""
    running = sums.copy()
    reach = 1  # each holds up to this number of neighbours so far
    while len(earlier := np.flatnonzero(places[reach:] == places[:-reach])):
        running[earlier + reach] = pooled(running[earlier], running[earlier + reach])
        reach *= 2
    return running
