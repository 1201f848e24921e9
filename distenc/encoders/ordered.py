"""What the encoders whose rows have an order share: training values that continue from earlier batches."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, timedelta
from typing import cast

from distenc.backends import backend_for
from distenc.encoders.base import Encoder, Frame, MaxGap, Until
from distenc.encoders.dask_guards import dask_is_inferring_meta, refuse_partition, shape_of_result
from distenc.errors import InvalidValueError
from distenc.model import journal

Duration = str | timedelta | float | None
HalfLife = Duration | Sequence[Duration]


class OrderedEncoder(Encoder):
    """An encoder that takes ``order_by``, or a `FeatureSet`."""

    def partial_fit_transform(
        self,
        frame: Frame,
        batch_id: str | int | date | None = None,
        *,
        until: Until = None,
        max_gap: MaxGap = None,
        partition_info: object = None,
    ) -> Frame:
        """Add a batch, and give its rows training values that continue from the fit so far.

        With strict settings, the values equal those of one `fit_transform` on all batches. The prior "mean"
        and the smoothing "auto" are those of the fit so far, so no label of a later batch moves its own value.

        Parameters
        ----------
        frame : pandas, Polars, Dask or Spark DataFrame, Arrow table, or Files
            Each row must be later, by ``order_by``, than every row so far, and with ``refresh`` in a later period.
            It may have no rows, or no labels.
        batch_id : str, int or date, optional
            Is added to `batches_`. One that is there already is refused.
        until : number, date, datetime or ISO text, optional
            As for `partial_fit`.
        max_gap : str, timedelta or float, optional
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
            return shape_of_result(frame, self._recipes())
        backend = backend_for(frame)
        checked_id = journal.checked_id(batch_id)
        if not self._recipes().can_continue:
            raise InvalidValueError(
                "Training values can only continue from earlier batches in a real order. Give order_by a time or "
                "another rising column: neither the row order nor Shuffled tells which batch is later. In a "
                "FeatureSet, every encoder needs it."
            )
        with self._changing_fit() as new_folders:
            history = self._models
            if history and history.journal.find(checked_id):
                raise InvalidValueError(
                    f"The encoder holds the batch {checked_id!r} already, so its rows would see their own labels. "
                    "To get its training values again, load a version from before it."
                )
            addition = self._addition(backend, checked_id, until, max_gap, training_values=True)
            model, encoded = addition.encoded(keeps_batch=self._provenance.follows_ledger)
            self._continue_with(model, addition, has_output=True)
            earlier_folders = history.work_folders if history else set()
            return cast(Frame, backend.keeping_folders(encoded, new_folders | earlier_folders))
