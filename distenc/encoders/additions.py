"""Adding one batch to a model. `partial_fit`, `partial_fit_transform` and `ModelStore.update` all do it this way."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from distenc.backends import Backend, backend_for
from distenc.backends.queries import Cutoff
from distenc.encoders import preparation
from distenc.encoders.gaps import ClockMove
from distenc.errors import NotLaterError
from distenc.model import journal, merging, spellings, weights
from distenc.model.model import Model
from distenc.model.training import Training
from distenc.spec import moments
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe import Recipe
from distenc.stats.statistics import Table
from distenc.values import late_labels


@dataclass
class Addition:
    """A checked batch, and the model that it is to be added to."""

    backend: Backend
    #: With the classes of both the history and the batch.
    recipe: Recipe
    #: None for the first batch.
    history: Model | None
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
        recipe: Recipe,
        history: Model | None,
        batch_id: journal.BatchId | None,
        until: Any,
        max_gap: Any,
        *,
        training_values: bool,
    ) -> Addition:
        """Check a frame, and what the user has given as `until`."""
        moment = moments.checked_until(until, recipe.timing)
        if moment and history:
            moment.check_suits(history.overall.order_range)
        backend = backend.suited_to(history, recipe.inputs) if history else backend
        recipe = preparation.for_batch(backend, recipe, history, training_values=training_values)
        return cls(backend, recipe, history, batch_id, moment, max_gap)

    @cached_property
    def alone(self) -> Model:
        """The model of the batch's own rows, with its clock moved on by any `until`."""
        if not (self._fit and self._fit.batch):
            return self._closed(self.backend.fit(self.recipe))
        batch = self._fit.batch
        return self._closed(Model(replace(batch.overall, waiting=self._own_waiting(self._fit)), batch.fitted_keys))

    @cached_property
    def rows(self) -> int:
        """The batch's number of rows, labelled or not."""
        if self._fit and self._fit.rows is not None:
            return self._fit.rows
        return self.backend.queries().count_rows(self.recipe.inputs[:1])

    def added(self) -> Model:
        """The model after the batch."""
        history = self.history
        if history is None:
            return self._entered(self.alone)
        if history.journal.may_hold_rows_of(self.batch_id):
            has_clock = self.recipe.visibility.has_clock
            if not (has_clock and self.alone.overall.order_range.is_later_than(history.overall.order_range)):
                raise journal.counted_twice(self.batch_id)
        return self._entered(merging.merged([history, self.alone], self.backend.rewriter))

    def encoded(self, *, keeps_batch: bool) -> tuple[Model, Any]:
        """The model after the batch, and the batch with its training values. All its rows must be on time.

        With `keeps_batch`, the same read gives what `alone` needs.
        """
        try:
            self._fit = self._train(self.history, keeps_batch)
        except NotLaterError as error:
            if self.history and self.history.journal.may_hold_rows_of(self.batch_id):
                raise journal.counted_twice(self.batch_id) from error
            raise
        return self._entered(self._closed(self._fit.model)), self._fit.encoded

    def encoded_with_late_rows(self) -> tuple[Model, Any]:
        """The model after a batch that has rows behind the clock, and the batch with training values for the others."""
        assert self.history is not None
        without_clock = replace(self.history.overall, order_range=OrderRange(), closed_period=None)
        encoded = backend_for(self._train(Model(without_clock, self.history.fitted_keys), False).encoded)
        encoded.load(None)
        return self.added(), encoded.blank_late(Cutoff.of(self.history.overall), self.recipe.outputs)

    def clock_move(self, model: Model) -> ClockMove:
        """How the batch moves the clock, given the model after it."""
        return ClockMove(self.history.overall if self.history else None, model.overall, self.backend.queries())

    def _train(self, history: Model | None, keeps_batch: bool) -> Training:
        """Fit the batch after a history. One without labels has no mean, so the batch then takes the visible prior."""
        if not (history and self.recipe.prior == "mean" and any(map(math.isnan, history.overall.priors))):
            return self.backend.train(self.recipe, history, keeps_batch=keeps_batch)
        visible = replace(self.recipe, prior="visible")
        fit = self.backend.train(visible, history.with_prior("visible"), keeps_batch=keeps_batch)
        return fit._replace(model=fit.model.with_prior("mean"), batch=fit.batch and fit.batch.with_prior("mean"))

    def _own_waiting(self, fit: Training) -> tuple[Table, ...]:
        """The batch's labels among those that wait after it. The history's are all of earlier rows."""
        assert fit.batch is not None
        if not (fit.batch.overall.order_range and fit.model.overall.waiting):
            return ()
        is_own = partial(late_labels.are_from, fit.batch.overall.order_range.first_time)
        own = (self.backend.rewriter.filtered(table, is_own) for table in fit.model.overall.waiting)
        return tuple(table.fitted() for table in own if table.footprint)

    def _closed(self, model: Model) -> Model:
        if self.until is None:
            return model
        self.until.check_suits(model.overall.order_range)
        return merging.closed_through(model, self.recipe.timing.period_before(self.until.time), self.backend.rewriter)

    def _entered(self, model: Model) -> Model:
        """The model, with the batch in its journal."""
        if not self.history:
            model.overall.check_time_is_even()
        self.clock_move(model).check(self.max_gap)
        weights.check(model)
        spellings.warn_of_variants(model, self.history)
        return replace(model, journal=journal.extended(self.history.journal if self.history else None, self.batch_id))
