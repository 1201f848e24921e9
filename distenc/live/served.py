"""A published model as a process holds it: all but its categories."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from distenc import errors
from distenc.errors import InvalidValueError, ModelNotFoundError
from distenc.export.row_values import Row
from distenc.kernels.arrays import Floats
from distenc.live import entries
from distenc.live.key_groups import key_groups
from distenc.live.members import MemberReader
from distenc.live.state import State
from distenc.live.stores import Store
from distenc.live.times import Timeline
from distenc.model.model import Model
from distenc.model.sets import ModelSet
from distenc.spec.keys import Binned, column_of
from distenc.spec.order_ranges import OrderRange
from distenc.spec.timing import growth, scale_of
from distenc.stats.formulas import Growth, pooled_groups
from distenc.stats.statistics import Statistics
from distenc.storage import manifests
from distenc.storage.budget import Budget
from distenc.values.training import TrainingRules

#: The entry "model", before it is written as JSON.
Description = dict[str, Any]


def description_of(models: ModelSet) -> Description:
    """What a process needs of some models. It has no category, nor any value of the columns that break ties."""

    def bare(model: Model) -> Model:
        overall = replace(model.overall, waiting=(), order_range=OrderRange())
        tables = [table.sample.take(slice(0)) for table in model.tables]
        return replace(model.with_tables(tables), overall=overall)

    order_range = models.lead.overall.order_range
    times = None
    if models.lead.recipe.visibility.has_clock and order_range and scale_of(order_range.ends[0].type):
        times = {"type": str(order_range.ends[0].type), "first": order_range.first_time, "last": order_range.last_time}
    return {
        "manifest": manifests.write(models.with_each(bare), lambda name, content: None),
        "times": times,
        "scoring_times": [model.overall.scoring_time for model in models],
        "absorbed": {},
    }


class Served:
    """The models of one generation. Threads share it."""

    def __init__(self, state: State, description: Description) -> None:
        manifest = description["manifest"]
        if manifest["format_version"] > manifests.FORMAT_VERSION:
            raise manifests.too_new("The published model", manifest["format_version"])
        self.generation = state.generation
        self.token = state.token
        #: What the keys of its observed sums start with.
        self.observed_prefix = entries.numbered(entries.OBSERVED, state.layout)
        self.models = manifests.read(manifest, _without_rows, Budget.current())
        self.refreshes = any(recipe.timing.refreshes for recipe in self.models.recipes)
        #: None unless the order's first column holds numbers, dates or timestamps.
        self.timeline = Timeline.of(self.models, **description["times"]) if description["times"] else None
        time_type = self.timeline.type if self.timeline else pa.null()
        by_encoder = enumerate(zip(self.models, description["scoring_times"], strict=True))
        self.encoders = [ServedEncoder(number, model, time_type, time) for number, (model, time) in by_encoder]
        journal = self.models.journal
        #: The ids of the batches whose rows the models hold, or may hold.
        self.held_batches = {str(batch.id) for batch in journal.batches}.union(journal.replaced)
        #: By the id of each batch that a new fit has taken the place of, the time up to which that holds its rows.
        self.absorbed: dict[str, float] = description["absorbed"]

    @classmethod
    def read(cls, store: Store, name: str) -> Served:
        """The model that counts now. It raises if none has been published under a name."""
        state, description = store.read([entries.STATE, entries.MODEL])
        if description is None:
            raise ModelNotFoundError(f"No model has been published to {store.shown} as {name!r}. Call publish first.")
        return cls(State.of(state), json.loads(description))

    def holds(self, batch_id: str, time: float | None) -> bool:
        """Whether the models hold a batch's row that has some time."""
        if batch_id in self.absorbed and (time is None or time <= self.absorbed[batch_id]):
            return True
        return batch_id in self.held_batches

    @property
    def meaning_of_sums(self) -> object:
        """What two generations must have in common, so that sums that were observed under one hold for the other."""
        return [encoder.meaning_of_sums for encoder in self.encoders], self.timeline and self.timeline.scale


class ServedEncoder:
    """One encoder's model, and the way from a row to its entries."""

    def __init__(self, number: int, model: Model, time_type: pa.DataType, scoring_time: float) -> None:
        self.model = model
        self.recipe = recipe = model.recipe
        self.blueprint = replace(recipe.blueprint, fitted_time_type=time_type)
        #: The time as of which `transform` scores.
        self.scoring_time = scoring_time
        self.shape = recipe.shape
        #: The published sums of all rows.
        self.total = model.overall.total.sums[:, : self.shape[1]].tobytes()
        self.size_of_sums = len(self.total)
        #: The TABLE of each key, and then that of all rows.
        self.tables = [b"%d.%d/" % (number, position) for position in range(len(recipe.keys))] + [b"%d.all/" % number]
        self.key_groups = key_groups(model)
        #: Applies a group's rule, and the policy for missing values.
        self.rules = TrainingRules(self.blueprint, model.overall.baseline)
        #: The terms of the baseline that an output reads, and that observed rows may move.
        self.moving_terms = replace(recipe, prior="visible").blueprint.visible_terms
        #: For each key, a reader of each member.
        self.readers = [
            list(map(MemberReader, key, table.types)) for key, table in zip(recipe.keys, model.tables, strict=True)
        ]

    @property
    def meaning_of_sums(self) -> object:
        """All parameters that decide which sums a row adds, and to which entries."""
        recipe = self.recipe
        edges = [member.edges for member in recipe.members if isinstance(member, Binned)]
        channels = [(target.name, *others) for target, *others in recipe.layout.channels]
        return recipe.keys, edges, channels, self.shape, recipe.weight, recipe.timing

    def members_of(self, row: Row) -> list[list[bytes]]:
        """For each key, its members in a row, which together are its CATEGORY."""
        by_key = [[reader.of_row(row) for reader in readers] for readers in self.readers]
        if self.recipe.missing == "error":
            for key, members in zip(self.recipe.keys, by_key, strict=True):
                if entries.NULL in members:
                    raise InvalidValueError(errors.missing_value(column_of(key[members.index(entries.NULL)])))
        return by_key

    def places(self, members_by_key: Sequence[Sequence[bytes]]) -> list[bytes]:
        """The TABLE and the CATEGORY of a row for each key, and then for all rows."""
        return [*map(bytes.__add__, self.tables, map(b"".join, members_by_key)), self.tables[-1]]

    def growths_at(self, times: Sequence[float]) -> Growth:
        """By time and channel, the weight that a label gets."""
        return growth(np.array(times), [channel.half_life for channel in self.recipe.layout.channels])

    def pooled(self, parts: Sequence[bytes], sizes: Sequence[int]) -> Floats:
        """By group, channel and field, the total of each group. `sizes` cuts the parts into consecutive groups."""
        return pooled_groups(np.frombuffer(b"".join(parts)).reshape(-1, *self.shape), sizes)


def _without_rows(saved: manifests.SavedTable) -> Statistics:
    """A table that tells only its types."""
    return Statistics.of_moments(tuple(pa.nulls(0, type_) for type_ in saved.types), np.empty((0, 1, 2)))
