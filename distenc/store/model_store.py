"""`ModelStore`, the public front of the scheduled job."""

from __future__ import annotations

import datetime
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal

from distenc import checks, internal
from distenc.backends import backend_for
from distenc.backends.memory.backend import MemoryBackend
from distenc.encoders import preparation
from distenc.encoders.base import MaxGap, Until
from distenc.encoders.classes import AnyEncoder
from distenc.encoders.feature_sets import FeatureSet
from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.internal import Encoder
from distenc.model import journal
from distenc.naming import public
from distenc.storage.model_folders import ModelFolder
from distenc.store import fits, going_back, updates
from distenc.store.destinations import OutputSettings
from distenc.store.inputs import FrameInput
from distenc.store.reports import Report
from distenc.store.runs import Run, check_apart

BatchId = str | int | datetime.date
OutputTarget = str | os.PathLike[str] | Callable[[Any], object] | None


@public
class ModelStore:
    """A model's folder that takes a batch at a time, for a job that a scheduler runs and may retry.

    Each batch counts once. Its output lands before the model does, so after a crash the same call finishes the job.
    It takes every kind of frame, and may take turns with the command line on one folder.

    Parameters
    ----------
    path : str or path
        The model's folder: a local path or any fsspec URL.
    keep_batches : int
        Keep the own statistics of at least this number of batches. Corrections and rollbacks reach that far.
    keep_versions : int, optional
        Keep this number of versions, all with their own tables. By default 14 are kept, and 3 of them so.

    Examples
    --------
    >>> import tempfile, pandas as pd, distenc
    >>> def day(number):
    ...     return pd.DataFrame({"k": ["a"], "y": [1], "t": [number]})
    >>> with tempfile.TemporaryDirectory() as lake:
    ...     store = distenc.ModelStore(f"{lake}/model")
    ...     first = store.fit(distenc.CatBoostEncoder(["k"], "y", order_by="t", prior=0), day(0))
    ...     [store.update(day(1), "monday", output=f"{lake}/train").status for attempt in range(2)]
    ...     pd.read_parquet(f"{lake}/train")["k_te"].tolist()
    ['done', 'skipped']
    [0.5]
    """

    def __init__(
        self, path: str | os.PathLike[str], *, keep_batches: int = 90, keep_versions: int | None = None
    ) -> None:
        self._folder = ModelFolder.of(_checked_path("path", path))
        self._keep_batches = checks.integer("keep_batches", keep_batches, least=0)
        self._keep_versions = None if keep_versions is None else checks.integer("keep_versions", keep_versions, least=2)

    def __repr__(self) -> str:
        return f"ModelStore({self._folder.shown!r})"

    def fit(
        self,
        encoder: Encoder,
        frame: Any,
        *,
        output: OutputTarget = None,
        output_format: str | None = None,
        partition_by: str | Sequence[str] | None = None,
        overwrite: bool = False,
        max_gap: MaxGap = None,
    ) -> Report:
        """Fit an encoder on a history, and save it as the store's model.

        Parameters
        ----------
        encoder
            Any of distenc's encoders, or a `FeatureSet`. It is fitted in place.
        frame : pandas, Polars, Dask or Spark DataFrame, Arrow table, or Files
            The history.
        output : str, path or function, optional
            Where the rows go with their training values. A function is given the encoded frame, and must have stored
            it when it returns.
        output_format : str, optional
            "parquet", "csv", "delta" or, for a Spark frame, another of Spark's. By default that of the path's name.
        partition_by : str or list of str, optional
            Write a folder named NAME=VALUE for each value of these columns.
        overwrite : bool
            Replace a model or an output that is there already.
        max_gap : str, timedelta or float, optional
            As for the encoder's `fit`.

        Returns
        -------
        A report, as `update` gives.
        """
        if not isinstance(encoder, Encoder):
            raise InvalidTypeError(
                f"fit takes an encoder such as CatBoostEncoder first, not a {type(encoder).__name__}."
            )
        run = self._run("fit", frame, _output_settings(frame, output, output_format, partition_by, overwrite))
        with run.reporting():
            fits.fit(run, encoder, max_gap)
        return run.report

    def update(
        self,
        frame: Any,
        batch_id: BatchId,
        *,
        output: OutputTarget = None,
        output_format: str | None = None,
        partition_by: str | Sequence[str] | None = None,
        overwrite: bool = False,
        replace: bool = False,
        allow_empty: bool = False,
        until: Until = None,
        max_gap: MaxGap = None,
        max_unseen: float | None = None,
        late_rows: Literal["error", "count"] = "error",
        prune_below: float | None = None,
    ) -> Report:
        """Add a batch to the model, and write any output. A retry changes nothing, but writes a missing output.

        Parameters
        ----------
        frame : pandas, Polars, Dask or Spark DataFrame, Arrow table, or Files
            The batch. Other rows under a held id are refused, and so are a held batch's rows under another id.
        batch_id : str, int or date
            Names the batch, so that it counts only once.
        output, output_format, partition_by
            As for `fit`. A function may be called again after a crash, so it should replace the batch's rows.
        overwrite : bool
            Replace an output that is there already.
        replace : bool
            Correct a batch that the model holds, and write any output again.
        allow_empty : bool
            Take a batch without rows. Otherwise that needs `until`, since its rows may just not have landed.
        until : number, date, datetime or ISO text, optional
            With ``refresh``, move the clock on to the last refresh by this time.
        max_gap : str, timedelta or float, optional
            The longest time without rows that the clock may cross. By default, a gap is refused if it lets a few rows
            fade all other labels to nothing.
        max_unseen : float, optional
            Refuse the batch if any key's categories are new in a larger share of its rows.
        late_rows : {"error", "count"}
            With an output, for rows behind the clock: refuse them, or count their labels and give them null outputs.
        prune_below : float, optional
            After the batch, drop the categories whose weight has faded below this.

        Returns
        -------
        A report with the attributes ``status`` ("done" or "skipped"), ``version``, ``rows``, ``late_rows``,
        ``outdated``, ``warnings``, ``seconds`` and ``keys``. The shares in ``keys`` take a pass over the rows, so a
        frame that is not in memory gets them only with `max_unseen`.
        """
        if max_unseen is not None and not 0 <= checks.number("max_unseen", max_unseen) <= 1:
            raise InvalidValueError(f"max_unseen must be a share from 0 to 1, not {max_unseen!r}.")
        settings = updates.BatchSettings(
            until=until,
            max_gap=max_gap,
            late_rows=checks.choice("late_rows", late_rows, ("error", "count")),
            prune_below=None if prune_below is None else checks.number("prune_below", prune_below, least=0),
            allow_empty=checks.switch("allow_empty", allow_empty),
            keep_batches=self._keep_batches,
        )
        output_settings = _output_settings(frame, output, output_format, partition_by, overwrite)
        run = self._run(
            "update",
            frame,
            output_settings,
            batch_id=_checked_id(batch_id),
            replaces=checks.switch("replace", replace),
            max_unseen=max_unseen,
        )
        with run.reporting():
            updates.update(run, settings)
        return run.report

    def rollback(self, batch_id: BatchId) -> list[str]:
        """Take a batch and all later ones out of the model, as a new version. Outputs stay as they are.

        Returns
        -------
        The ids of those batches, in the order in which to add them again. It is empty if they were taken out before.
        """
        done = going_back.roll_back(self._folder, _checked_id(batch_id))
        return done.batch_ids if done else []

    def forget(self, values: Mapping[str, Iterable[Any]]) -> None:
        """Delete some values from every version and batch that the store keeps. Outputs stay as they are.

        Parameters
        ----------
        values : dict
            From a column of the keys to a list of its values.
        """
        going_back.forget(self._folder, preparation.values_to_forget(values))

    def versions(self) -> list[int]:
        """The numbers of the versions that the store keeps, from the oldest. It is empty before the first fit."""
        return self._folder.versions()

    def load(self, version: int | None = None) -> AnyEncoder | FeatureSet:
        """The encoder of a version, by default the newest."""
        return internal.load_from(self._folder, version)

    def _run(self, command: str, frame: Any, output_settings: OutputSettings, **rest: Any) -> Run:
        rows = FrameInput(frame)
        output_path = output_settings.target if isinstance(output_settings.target, str) else None
        check_apart({"output": output_path, "the model": self._folder.shown, "the input": rows.path})
        backend = backend_for(frame)
        return Run(
            command=command,
            folder=self._folder,
            input=rows,
            output_settings=output_settings,
            keep_versions=self._keep_versions,
            measures=isinstance(backend, MemoryBackend) and backend.frame is frame,
            **rest,
        )


def _output_settings(
    frame: Any, output: OutputTarget, format_: str | None, partition_by: str | Sequence[str] | None, overwrite: bool
) -> OutputSettings:
    return OutputSettings(
        output if output is None or callable(output) else _checked_path("output", output),
        None if format_ is None else checks.text("output_format", format_).lower(),
        () if partition_by is None else checks.names("partition_by", partition_by),
        checks.switch("overwrite", overwrite),
        backend_for(frame).writes_any_format,
    )


def _checked_path(parameter: str, path: object) -> str:
    if not (isinstance(path, str | os.PathLike) and os.fspath(path)):
        raise InvalidTypeError(f"{parameter} must be a path or a URL, not {path!r}.")
    return os.fspath(path)


def _checked_id(batch_id: BatchId) -> str:
    if batch_id is None:
        raise InvalidTypeError("batch_id must be text, an integer or a date, so that the batch counts only once.")
    return str(journal.checked_id(batch_id))
