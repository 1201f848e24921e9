"""`Live`, the public front of a store of sums."""

from __future__ import annotations

import datetime
import os
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from numbers import Integral
from typing import TYPE_CHECKING, Any, overload

from distenc import checks
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.export.row_values import Row
from distenc.live import entries, forgetting, observing, scoring
from distenc.live.events import events_of
from distenc.live.served import Served
from distenc.live.state import State
from distenc.live.stores import Result, store_at
from distenc.model import journal
from distenc.naming import public
from distenc.spec.durations import checked_duration

if TYPE_CHECKING:
    from distenc.encoders.base import Encoder, MaxGap
    from distenc.live.publishing import Published

EventId = str | int | uuid.UUID

#: All rows of a call are one read, or one change that other writers wait for.
MOST_ROWS = 10_000


@public
class Live:
    """A model in SQLite or Redis, which scores single rows and takes in each event as it happens.

    The store holds sums, so no process holds a category. Threads may share this object, and processes the store.

    Parameters
    ----------
    url : str or path
        ``sqlite:///relative.db``, ``sqlite:////absolute.db`` or just a file's path. Or, with the extra ``redis``,
        ``redis://user:password@host:6379/0``.
    name : str
        Tells this model from others in the same store.
    max_gap : str, timedelta or float, optional
        How far a row may be ahead of all rows so far. By default, a time is refused if it lies in the future, or after
        a gap that is very long for the model's own rows, or that would fade all their labels.

    Examples
    --------
    >>> import tempfile, pandas as pd, distenc
    >>> history = pd.DataFrame({"user": ["ann"], "t": [1], "click": [1]})
    >>> encoder = distenc.CatBoostEncoder(["user"], "click", order_by="t", prior=0).fit(history)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     live = distenc.Live(f"sqlite:///{folder}/clicks.db")
    ...     published = live.publish(encoder)
    ...     live.observe({"user": "ann", "t": 2, "click": 1}, event_id="e2", batch_id="monday")
    ...     live.score({"user": "ann", "t": 3})
    True
    {'user_te': 0.6666666666666666}
    """

    def __init__(self, url: str | os.PathLike[str], *, name: str = "default", max_gap: MaxGap = None) -> None:
        self._url = url
        self._name = checks.text("name", name, "text")
        self._max_gap = None if max_gap is None else checked_duration("max_gap", max_gap)
        self._store = store_at(url, self._name)
        self._served: Served | None = None

    def __repr__(self) -> str:
        return f"Live({self._store.shown}, name={self._name!r})"

    def __getstate__(self) -> dict[str, Any]:
        return {"url": self._url, "name": self._name, "max_gap": self._max_gap}

    def __setstate__(self, arguments: dict[str, Any]) -> None:
        Live.__init__(self, **arguments)

    def publish(self, encoder: Encoder) -> Published:
        """Make a fitted encoder or `FeatureSet` the model that is served. Readers switch to all of it at once.

        In that same step, the observed rows of the batches that it holds stop counting. Only the categories that have
        changed are written, a part at a time. If it is cut short, the earlier model stays, and it can be run again.

        Returns
        -------
        An object with the number of the model's ``categories``, and of those ``written`` and ``deleted``.
        """
        from distenc import internal
        from distenc.live.publishing import publish

        if not isinstance(encoder, internal.Encoder):
            raise InvalidTypeError(f"publish takes a fitted encoder, as load gives, not a {type(encoder).__name__}.")
        models = internal.model_of(encoder)
        for model in models:
            model.overall.check_can_score()
        return publish(self._store, self._name, models)

    @overload
    def score(self, rows: Row) -> dict[str, float]: ...

    @overload
    def score(self, rows: Sequence[Row]) -> list[dict[str, float]]: ...

    def score(self, rows: Row | Sequence[Row]) -> dict[str, float] | list[dict[str, float]]:
        """Encode one row or a list of them, in one round trip, from all that has been published and observed.

        Parameters
        ----------
        rows : dict, or list of dict
            As for ``transform_row``. With a half-life or late labels and no refresh, a row needs its time too.

        Returns
        -------
        For each row, a dict with a float for each output. A null is NaN.
        """
        listed = _checked_rows(rows)
        outputs = self._with_served(lambda served: scoring.score(self._store, served, listed, self._max_gap))
        return outputs[0] if isinstance(rows, Mapping) else outputs

    def observe(
        self,
        rows: Row | Sequence[Row],
        *,
        event_id: EventId | Sequence[EventId],
        batch_id: str | int | datetime.date,
    ) -> bool | list[bool]:
        """Add one row or a list of them to the sums of all their keys: all of it, or after an error nothing.

        Parameters
        ----------
        rows : dict, or list of dict
            The columns that a fit reads. A label that is not known yet is None. Observe the row again with that
            label, under the same event id, and only the label is added.
        event_id : str, int or UUID, or a list of those
            One for each row, so that it counts once however often it is observed.
        batch_id : str, int or date
            The id of the batch that will hold these rows. If the published model has it, they are passed over.

        Returns
        -------
        For each row, whether it added anything.
        """
        listed = _checked_rows(rows)
        event_ids = list(map(_checked_event_id, [event_id] if isinstance(rows, Mapping) else checks.as_list(event_id)))
        if len(event_ids) != len(listed):
            raise InvalidValueError(f"There are {len(listed):,} rows, and {len(event_ids):,} event ids. Give one each.")
        if batch_id is None:
            raise InvalidTypeError("batch_id must name the batch that will hold the row, so that it counts only once.")
        checked_batch_id = str(journal.checked_id(batch_id))

        def observe_with(served: Served) -> list[bool] | None:
            if served.refreshes:
                raise InvalidValueError(
                    "The published model has a refresh, so its learner knows only values that stand still between two "
                    "updates. Score it as it is, or fit without refresh to observe rows."
                )
            events = events_of(served, listed, event_ids)
            return observing.observe(self._store, served, events, checked_batch_id, self._max_gap)

        were_counted = self._with_served(observe_with)
        return were_counted[0] if isinstance(rows, Mapping) else were_counted

    def forget(self, values: Mapping[str, Iterable[Any]]) -> None:
        """Delete some values from the published and the observed sums, and from SQLite's file. They are then unseen.

        A later `publish` brings back those that its model has, so forget them in its `ModelStore` too.

        Parameters
        ----------
        values : dict
            From a column of the keys to a list of its values.
        """
        if not isinstance(values, Mapping):
            raise InvalidTypeError(
                "forget takes a dict from a column to a list of its values, such as {'user': ['a']}."
            )
        listed = {
            name: list(given) if isinstance(given, Set) else checks.as_list(given) for name, given in values.items()
        }
        forgetting.forget(self._store, self._name, listed)

    def _with_served(self, attempt: Callable[[Served], Result | None]) -> Result:
        """What an attempt gives with the model that counts. It gives None, or may raise, if that is no longer so."""
        while True:
            served = self._served = self._served or Served.read(self._store, self._name)
            try:
                if (result := attempt(served)) is not None:
                    return result
            except (InvalidTypeError, InvalidValueError):
                if State.of(*self._store.read([entries.STATE])).token == served.token:
                    raise
            self._served = None


def _checked_rows(rows: Any) -> Sequence[Row]:
    if isinstance(rows, Mapping):
        return [rows]
    if not (isinstance(rows, list | tuple) and all(isinstance(row, Mapping) for row in rows)):
        raise InvalidTypeError(
            f"Live takes a dict of one row's values or a list of those, not a {type(rows).__name__}."
        )
    if len(rows) > MOST_ROWS:
        raise InvalidValueError(f"Live takes up to {MOST_ROWS:,} rows at a time, not {len(rows):,}. Split the list.")
    return rows


def _checked_event_id(event_id: Any) -> str:
    if isinstance(event_id, bool) or not isinstance(event_id, str | Integral | uuid.UUID) or event_id == "":
        raise InvalidTypeError(
            f"event_id must be text, an integer or a UUID that no other event has, not {event_id!r}."
        )
    return str(event_id)
