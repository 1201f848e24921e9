"""What the encoders whose rows have an order share: training values that continue from earlier batches."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, timedelta
from typing import Any, cast

from distenc import errors
from distenc.backends import Backend, backend_for
from distenc.encoders import preparation
from distenc.encoders.base import Encoder, Frame, Until
from distenc.encoders.dask_guards import dask_is_inferring_meta, refuse_partition, shape_of_result
from distenc.errors import InvalidValueError, NotLaterError
from distenc.model import journal
from distenc.model.model import Model
from distenc.spec import moments
from distenc.spec.shuffled import Shuffled

Duration = str | timedelta | float | None
HalfLife = Duration | Sequence[Duration]


class OrderedEncoder(Encoder):
    """An encoder that takes ``order_by``."""

    order_by: str | Sequence[str] | Shuffled | None
    half_life: HalfLife
    refresh: Duration
    refresh_offset: Duration

    def partial_fit_transform(
        self,
        frame: Frame,
        batch_id: str | int | date | None = None,
        *,
        until: Until = None,
        partition_info: object = None,
    ) -> Frame:
        """Add a batch, and give its rows training values that continue from the fit so far.

        With strict settings, the values equal those of one `fit_transform` on all batches. With
        others they cannot, and there is a warning.

        Parameters
        ----------
        frame : pandas, Polars, Dask or Spark DataFrame, Arrow table, or Files
            Each row must be later, by ``order_by``, than every row so far, and with ``refresh`` in a later period.
            It may have no rows, or no labels.
        batch_id : str, int or date, optional
            Is added to `batches_`. One that is there already is refused.
        until : number, date, datetime or ISO text, optional
            As for `partial_fit`.
        partition_info
            Not for callers. Dask's ``map_partitions`` passes it, and is refused.

        Returns
        -------
        A frame of the same kind, with `output_columns` after its own.

        Examples
        --------
        >>> import distenc, pandas as pd
        >>> encoder = distenc.CatBoostEncoder(["k"], "y", order_by="day", prior=0.5)
        >>> for day in (1, 2):
        ...     batch = pd.DataFrame({"k": ["a"], "y": [1], "day": day})
        ...     print(encoder.partial_fit_transform(batch, day)["k_te"].tolist())
        [0.5]
        [0.75]
        """
        refuse_partition(partition_info, "partial_fit_transform")
        if dask_is_inferring_meta():
            return shape_of_result(frame, self._recipe())
        backend = backend_for(frame)
        checked_id = journal.checked_id(batch_id)
        if not self._recipe().scheme.has_clock:
            raise InvalidValueError(
                "Training values can only continue from earlier batches in a real order. Give order_by a time or "
                "another rising column: neither the row order nor Shuffled tells which batch is later."
            )
        with self._changing_fit() as new_folders:
            history = self._model
            moment = moments.checked_until(until, self._recipe().timing)
            model, encoded = self._continue_scan(backend, checked_id)
            self._advance_to(model, checked_id, moment, backend)
            earlier_folders = history.work_folders if history else set()
            return cast(Frame, backend.keeping_folders(encoded, new_folders | earlier_folders))

    def _continue_scan(self, backend: Backend, batch_id: journal.BatchId | None) -> tuple[Model, Any]:
        """The model after a batch, and the batch's training values."""
        history = self._model
        if history and history.journal.find(batch_id):
            raise InvalidValueError(
                f"The encoder holds the batch {batch_id!r} already, so its rows would see their own labels. "
                "To get its training values again, load a version from before it."
            )
        recipe = preparation.for_batch(backend, self._recipe(), history, training_values=True)
        if recipe.prior == "mean" or recipe.smoothing == "auto":
            errors.warn(
                "With prior='mean' or smoothing='auto', every label moves every value, so batches do not get the "
                "values of one backfill. For that, take a number or a Visible as the prior, and a fixed smoothing."
            )
        try:
            return backend.fit_ordered(recipe, history)
        except NotLaterError as error:
            if history and history.journal.may_hold_rows_of(batch_id):
                raise journal.counted_twice(batch_id) from error
            raise
