"""Adding one batch to a model. `partial_fit`, `partial_fit_transform` and `ModelStore.update` all do it this way."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from distenc.backends import Backend, backend_for
from distenc.backends.queries import Cutoff
from distenc.encoders import gaps, preparation
from distenc.errors import NotLaterError
from distenc.model import journal, spellings, weights
from distenc.model.model import Model
from distenc.model.sets import ModelSet
from distenc.model.training import Training
from distenc.spec import moments
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe_sets import RecipeSet
from distenc.values import late_labels


@dataclass
class Addition:
    """A checked batch, and the models that it is to be added to."""

    backend: Backend
    #: With the classes of both the history and the batch.
    recipes: RecipeSet
    #: None for the first batch.
    history: ModelSet | None
    batch_id: journal.BatchId | None
    until: moments.Moment | None
    #: As the user has given it.
    max_gap: Any
    #: What the fit for the batch's training values gave, once that has run.
    _fit: Training | None = None

    @classmethod
    def of(
        cls,
        backend: Backend,
        recipes: RecipeSet,
        history: ModelSet | None,
        batch_id: journal.BatchId | None,
        until: Any,
        max_gap: Any,
        *,
        training_values: bool,
    ) -> Addition:
        """Check a frame, and what the user has given as `until`."""
        moment = moments.checked_until(until, recipes.lead.timing)
        if moment and history:
            moment.check_suits(history.lead.overall.order_range)
        backend = backend.suited_to(history, recipes.inputs) if history else backend
        recipes = preparation.for_batch(backend, recipes, history, training_values=training_values)
        return cls(backend, recipes, history, batch_id, moment, max_gap)

    @cached_property
    def alone(self) -> ModelSet:
        """The models of the batch's own rows, with their clock moved on by any `until`."""
        if not (self._fit and self._fit.batches):
            return self._closed(self.backend.fit(self.recipes))
        return self._closed(list(map(self._with_own_waiting, self._fit.batches, self._fit.models)))

    @cached_property
    def rows(self) -> int:
        """The batch's number of rows, labelled or not."""
        if self._fit and self._fit.rows is not None:
            return self._fit.rows
        return self.backend.queries().count_rows(self.recipes.inputs[:1])

    def added(self) -> ModelSet:
        """The models after the batch."""
        history = self.history
        if history is None:
            return self._entered(self.alone)
        if history.journal.may_hold_rows_of(self.batch_id):
            has_clock = self.recipes.lead.visibility.has_clock
            if not (has_clock and self.alone.lead.overall.order_range.is_later_than(history.lead.overall.order_range)):
                raise journal.counted_twice(self.batch_id)
        return self._entered(ModelSet.merged([history, self.alone], self.backend.rewriter))

    def encoded(self, *, keeps_batch: bool) -> tuple[ModelSet, Any]:
        """The models after the batch, and the batch with its training values. All its rows must be on time.

        With `keeps_batch`, the same read gives what `alone` needs.
        """
        try:
            self._fit = self._train(self.history, keeps_batch)
        except NotLaterError as error:
            if self.history and self.history.journal.may_hold_rows_of(self.batch_id):
                raise journal.counted_twice(self.batch_id) from error
            raise
        return self._entered(self._closed(self._fit.models)), self._fit.encoded

    def encoded_with_late_rows(self) -> tuple[ModelSet, Any]:
        """The models after a batch that has rows behind the clock, and the batch with the others' training values."""
        assert self.history is not None
        encoded = backend_for(self._train(self.history.with_each(_without_clock), False).encoded)
        encoded.load(None)
        return self.added(), encoded.blank_late(Cutoff.of(self.history.lead.overall), self.recipes.outputs)

    def gap_warning(self, after: ModelSet) -> str | None:
        """The warning that is due if the batch moves the clock far ahead, given the models after it."""
        moves = gaps.clock_moves(self.history, after, self.backend.queries())
        return next(filter(None, (move.warning() for move in moves)), None)

    def _train(self, history: ModelSet | None, keeps_batch: bool) -> Training:
        """Fit the batch after a history. One without labels has no mean, so the batch then takes the visible prior."""
        if not (history and any(map(_lacks_its_mean, history))):
            return self.backend.train(self.recipes, history, keeps_batch=keeps_batch)
        priors = ["visible" if _lacks_its_mean(model) else model.recipe.prior for model in history]
        recipes = (replace(recipe, prior=prior) for recipe, prior in zip(self.recipes, priors, strict=True))
        meanwhile = replace(history, models=tuple(map(Model.with_prior, history, priors)))
        fit = self.backend.train(self.recipes.with_recipes(recipes), meanwhile, keeps_batch=keeps_batch)

        def restored(models: Sequence[Model]) -> list[Model]:
            return [model.with_prior(recipe.prior) for model, recipe in zip(models, self.recipes, strict=True)]

        return fit._replace(models=restored(fit.models), batches=fit.batches and restored(fit.batches))

    def _with_own_waiting(self, batch: Model, after: Model) -> Model:
        """A batch's model with its own labels among those that wait after it. The history's are all of earlier rows."""
        if not (batch.overall.order_range and after.overall.waiting):
            return batch
        is_own = partial(late_labels.are_from, batch.overall.order_range.first_time)
        own = (self.backend.rewriter.filtered(table, is_own) for table in after.overall.waiting)
        waiting = tuple(table.fitted() for table in own if table.footprint)
        return Model(replace(batch.overall, waiting=waiting), batch.fitted_keys)

    def _closed(self, models: Sequence[Model]) -> ModelSet:
        """Some models as a set, whose clock any `until` has moved on."""
        fitted = ModelSet.of(self.recipes, models)
        if self.until is None:
            return fitted
        self.until.check_suits(fitted.lead.overall.order_range)
        return fitted.closed_through(self.recipes.lead.timing.period_before(self.until.time), self.backend.rewriter)

    def _entered(self, after: ModelSet) -> ModelSet:
        """The checked models, with the batch in their journal."""
        check_fit(self.history, after, self.backend, self.max_gap)
        return replace(after, journal=journal.extended(self.history.journal if self.history else None, self.batch_id))


def check_fit(before: ModelSet | None, after: ModelSet, backend: Backend, max_gap: Any) -> None:
    """Refuse what a frame has made of the models before it, or of none, if that shows a fault in its rows."""
    if not before:
        for model in after:
            model.overall.check_time_is_even()
    for move in gaps.clock_moves(before, after, backend.queries()):
        move.check(max_gap)
    for model in after:
        weights.check(model)
    spellings.warn_of_variants(after, before)


def _lacks_its_mean(model: Model) -> bool:
    return model.recipe.prior == "mean" and any(map(math.isnan, model.overall.priors))


def _without_clock(model: Model) -> Model:
    return Model(replace(model.overall, order_range=OrderRange(), closed_period=None), model.fitted_keys)
