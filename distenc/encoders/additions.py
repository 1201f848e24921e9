"""Adding one batch to a model. `partial_fit`, `partial_fit_transform` and `distenc update` all do it this way."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from distenc.backends import Backend
from distenc.encoders import preparation
from distenc.errors import NotLaterError
from distenc.model import journal, merging, spellings, weights
from distenc.model.model import Model
from distenc.spec import moments
from distenc.spec.order_ranges import OrderRange
from distenc.spec.recipe import Recipe


@dataclass(frozen=True)
class Addition:
    """A checked batch, and the model that it is to be added to."""

    backend: Backend
    #: With the classes of both the history and the batch.
    recipe: Recipe
    #: None for the first batch.
    history: Model | None
    batch_id: journal.BatchId | None
    until: moments.Moment | None

    @classmethod
    def of(
        cls,
        backend: Backend,
        recipe: Recipe,
        history: Model | None,
        batch_id: journal.BatchId | None,
        until: Any,
        *,
        training_values: bool,
    ) -> Addition:
        """Check a frame, and what the user has given as `until`."""
        moment = moments.checked_until(until, recipe.timing)
        if moment and history:
            moment.check_suits(history.overall.order_range)
        backend = backend.suited_to(history) if history else backend
        recipe = preparation.for_batch(backend, recipe, history, training_values=training_values)
        return cls(backend, recipe, history, batch_id, moment)

    @cached_property
    def alone(self) -> Model:
        """The model of the batch's own rows, with its clock moved on by any `until`."""
        return self._closed(self.backend.fit(self.recipe))

    def added(self) -> Model:
        """The model after the batch."""
        history = self.history
        if history is None:
            return self._entered(self.alone)
        if history.journal.may_hold_rows_of(self.batch_id):
            has_clock = self.recipe.scheme.has_clock
            if not (has_clock and self.alone.overall.order_range.is_later_than(history.overall.order_range)):
                raise journal.counted_twice(self.batch_id)
        return self._entered(merging.merged([history, self.alone], self.backend.rewriter))

    def encoded(self) -> tuple[Model, Any]:
        """The model after the batch, and the batch with its training values. All its rows must be on time."""
        try:
            model, encoded = self._fit_ordered(self.history)
        except NotLaterError as error:
            if self.history and self.history.journal.may_hold_rows_of(self.batch_id):
                raise journal.counted_twice(self.batch_id) from error
            raise
        return self._entered(self._closed(model)), encoded

    def encoded_with_late_rows(self) -> tuple[Model, Any]:
        """The same where some rows are behind the history's clock. Their values leak, so the caller must blank them."""
        assert self.history is not None
        without_clock = replace(self.history.overall, order_range=OrderRange(), closed_period=None)
        _, encoded = self._fit_ordered(Model(without_clock, self.history.fitted_keys))
        return self.added(), encoded

    def _fit_ordered(self, history: Model | None) -> tuple[Model, Any]:
        """The model of a history and the batch, and the batch with its training values.

        A history without labels has no mean to serve as the prior. The batch then takes the visible one.
        """
        if not (history and self.recipe.prior == "mean" and any(map(math.isnan, history.overall.priors))):
            return self.backend.fit_ordered(self.recipe, history)
        model, encoded = self.backend.fit_ordered(replace(self.recipe, prior="visible"), history.with_prior("visible"))
        return model.with_prior("mean"), encoded

    def _closed(self, model: Model) -> Model:
        if self.until is None:
            return model
        self.until.check_suits(model.overall.order_range)
        return merging.closed_through(model, self.recipe.timing.period_before(self.until.time), self.backend.rewriter)

    def _entered(self, model: Model) -> Model:
        """The model, with the batch in its journal."""
        if not self.history:
            model.overall.check_time_is_even()
        weights.check(model)
        spellings.warn_of_variants(model, self.history)
        return replace(model, journal=journal.extended(self.history.journal if self.history else None, self.batch_id))
