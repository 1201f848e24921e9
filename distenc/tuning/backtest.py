"""The one pass of a search: some rows of a frame, each with the sums that it may see under every half-life.

The rows are a sample, but their sums are of the whole frame. A smoothing only turns sums into a value, so the driver
can then try any number of those without another pass.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from distenc.backends import Backend
from distenc.errors import InvalidValueError
from distenc.kernels.arrays import Floats
from distenc.rows.rows import Rows
from distenc.rows.targets import read_labels
from distenc.spec.durations import Duration
from distenc.spec.layout import Term
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe import Recipe
from distenc.spec.recipe_sets import RecipeSet
from distenc.stats.formulas import Sums
from distenc.stats.labels import Labels
from distenc.stats.smoothing import shrunk
from distenc.tuning import grids
from distenc.tuning.splits import Split, splits_of

#: The driver holds at most about this number of the rows' sums and values.
_MOST_VALUES = 25_000_000
_FEWEST_ROWS = 1000
#: The outputs that a setting stands for. The weight of evidence rises with the mean, and is judged as that.
JUDGED_OUTPUTS = ("mean", "woe")
#: What a probe gives for each channel, besides the count.
_SUMS = ("total", "rows", "prior")


class Setting(NamedTuple):
    """One way to encode one key."""

    #: The encoder's place in its `FeatureSet`, or 0, and the key's place among that encoder's keys.
    number: int
    position: int
    half_life: Duration | None
    smoothing: float


@dataclass(frozen=True)
class Backtest:
    """Labelled rows that see some label, with what any setting would give them."""

    #: The recipes as the user gave them, with their classes.
    recipes: RecipeSet
    #: By the number of each encoder that is tuned, the recipe whose outputs are its sums under all half-lives.
    probes: Mapping[int, Recipe]
    #: The rows' labels, order and further columns.
    rows: Rows
    #: By the name of each output of the probes, and of the given recipes if they ran too, the rows' values.
    outputs: Mapping[str, Floats]

    @classmethod
    def run(
        cls, backend: Backend, recipes: RecipeSet, tuned: Sequence[int], most_rows: int, *, with_given: bool
    ) -> Backtest:
        """Take the pass. `tuned` numbers the encoders to probe, and `with_given` adds every encoder's own outputs."""
        has_clock = recipes.lead.visibility.has_clock
        order_range = backend.queries().order_range(recipes.lead) if has_clock else OrderRange()
        probes = {}
        for number in tuned:
            recipe = recipes.recipes[number]
            half_lives = grids.half_lives(recipe.timing, order_range) if recipe.visibility.has_clock else (None,)
            probes[number] = _probe(recipe, half_lives, prefix=f"distenc probe {number} ")
        given = [replace(recipe, dtype="float64") for recipe in recipes] if with_given else []
        first = probes[tuned[0]]
        label_columns = [first.targets[0].name, *filter(None, [first.weight])]
        label_columns += [name for probe in probes.values() for name in probe.blueprint.order_columns]
        job = RecipeSet((*probes.values(), *given), beside=tuple(dict.fromkeys([*label_columns, *recipes.beside])))

        wanted = max(min(most_rows, _MOST_VALUES // len(job.outputs)), _FEWEST_ROWS)
        models, thinned = backend.train_thinned(job, wanted)
        models[0].overall.check_labelled()
        assert thinned is not None
        rows = replace(Rows.of_table(thinned.columns), read_positions=lambda: thinned.positions)
        return cls(recipes, probes, rows, dict(zip(job.outputs, thinned.outputs, strict=True)))._judged()

    @cached_property
    def lead_probe(self) -> Recipe:
        """The probe whose order or folds split the rows. All have its target, weight and column of label times."""
        return RecipeSet(tuple(self.probes.values())).lead

    @cached_property
    def labels(self) -> Labels:
        """The rows' labels, with a channel for each class, and with their unfaded weights."""
        labels = read_labels(self.rows.read, self.rows.size, self.lead_probe.blueprint)
        return replace(labels, values=labels.values[:, :: len(self.lead_probe.timing.half_lives)])

    def settings(self, number: int, position: int) -> list[Setting]:
        """All settings that are tried for one key."""
        probe = self.probes[number]
        weight = float(self.labels.weights.mean()) if len(self.labels.weights) else 1.0
        return [
            Setting(number, position, half_life, smoothing)
            for half_life in probe.timing.half_lives
            for smoothing in grids.smoothings(half_life, self._lags[number], weight)
        ]

    def values(self, setting: Setting) -> list[Floats]:
        """For each class, the rows' training values under a setting."""
        number, position, half_life, smoothing = setting
        probe = self.probes[number]
        counts = self._output(number, position, Term("count", 0))
        values = []
        for channel in self._channels(number, half_life):
            total, weight, prior = (self._output(number, position, Term(kind, channel)) for kind in _SUMS)
            values.append(shrunk(smoothing, probe.training_min_count, Sums(counts, total, weight), total, prior))
        return values

    def priors(self, number: int, half_life: Duration | None) -> list[Floats]:
        """For each class, the mean of all labels that each row may see, under a half-life."""
        return [self._output(number, 0, Term("prior", channel)) for channel in self._channels(number, half_life)]

    def squared_errors(self, values: Sequence[Floats]) -> Floats:
        """For each row, the squared distance of some values from its labels, times its share of all weight."""
        errors = np.zeros(self.rows.size)
        for of_class, labels in zip(values, self.labels_by_class, strict=True):
            errors += np.square(of_class - labels)
        return errors * self._shares

    @cached_property
    def labels_by_class(self) -> Floats:
        return np.ascontiguousarray(self.labels.values.T)

    @cached_property
    def splits(self) -> list[Split]:
        return splits_of(self.rows, self.lead_probe.blueprint)

    @cached_property
    def _shares(self) -> Floats | float:
        weights = self.labels.weights
        return weights / weights.sum() if len(weights) else 1 / self.rows.size

    @cached_property
    def _lags(self) -> dict[int, float]:
        """By the number of each tuned encoder, the typical ticks from a row to when others first see its label."""
        lags = dict.fromkeys(self.probes, 0.0)
        for number, probe in self.probes.items():
            if probe.timing.fades:
                seen_from = self.rows.arrivals(probe.blueprint) + probe.timing.period_length
                lags[number] = float(np.median(seen_from - self.rows.times(probe.blueprint)))
        return lags

    def _channels(self, number: int, half_life: Duration | None) -> range:
        """A probe's channel for each class, under one half-life."""
        layout = self.probes[number].layout
        return range(layout.half_lives.index(half_life), len(layout.channels), len(layout.half_lives))

    def _output(self, number: int, position: int, term: Term) -> Floats:
        probe = self.probes[number]
        return self.outputs[probe.outputs[position * len(probe.layout.outputs) + probe.layout.outputs.index(term)]]

    def _judged(self) -> Backtest:
        """The backtest of those rows alone that have a label of some weight, and see one."""
        is_judged: NDArray[np.bool_] = self.labels.is_labelled
        if len(self.labels.weights):
            is_judged &= self.labels.weights > 0
        for number in self.probes:
            is_judged &= ~np.isnan(self.priors(number, None)[0])
        if not is_judged.any():
            raise InvalidValueError(
                "No labelled row sees another's label, so there is nothing to judge a setting by. Give rows of a "
                "longer time, or of more folds."
            )
        kept = np.flatnonzero(is_judged)
        return replace(self, rows=self.rows.take(kept), outputs={name: row[kept] for name, row in self.outputs.items()})


def _probe(recipe: Recipe, half_lives: tuple[Duration | None, ...], prefix: str) -> Recipe:
    """The recipe whose outputs are the sums that a row sees under each half-life, and the mean of all that it sees."""
    visibility = recipe.visibility
    if len(half_lives) > 1:
        visibility = replace(visibility, timing=replace(recipe.timing, half_life=half_lives))
    return replace(
        recipe,
        visibility=visibility,
        kinds=("count", *_SUMS),
        smoothing=1.0,
        prior="visible",
        unseen="prior",
        missing="prior" if recipe.missing == "null" else recipe.missing,
        prefix=prefix,
        dtype="float64",
    )
