"""What all encoders share."""

from __future__ import annotations

import copy
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from datetime import date, timedelta
from typing import Any, TypeVar, cast

from distenc import checks
from distenc.backends import Backend, backend_for
from distenc.encoders import preparation
from distenc.encoders.additions import Addition, check_fit
from distenc.encoders.dask_guards import dask_is_inferring_meta, pinned_by_dask, refuse_partition, shape_of_result
from distenc.encoders.fitted_frames import FittedFrames
from distenc.encoders.reading import ReadsFit
from distenc.errors import InvalidTypeError, InvalidValueError, NotFittedError
from distenc.model import dropping, journal
from distenc.model.sets import ModelSet
from distenc.spec import schema
from distenc.spec.keys import Binned
from distenc.spec.recipe_sets import RecipeSet
from distenc.storage import pickles, saving, work_folders
from distenc.storage.budget import Budget
from distenc.storage.earlier import pickles as earlier_pickles
from distenc.storage.ledgers import Record
from distenc.storage.model_folders import ModelFolder
from distenc.storage.saving import AddedBatch, Provenance
from distenc.storage.work_folders import WorkFolder

Frame = TypeVar("Frame")
Self = TypeVar("Self", bound="Encoder")
MaxGap = str | timedelta | float | None
Until = float | date | str | None

#: The attributes that hold an encoder's fit. All others are its parameters, or belong to a subclass.
_FIT_ATTRIBUTES = ("_models", "_provenance", "_fitted_frames", "_lock")


class Encoder(ReadsFit):
    """The methods that fit and apply an encoder or a `FeatureSet`. To them, a lone encoder is a set of one."""

    def __init__(self) -> None:
        self._models: ModelSet | None = None
        self._provenance = Provenance()
        #: The frames that were fitted without getting training values, which `transform` refuses.
        self._fitted_frames = FittedFrames()
        self._lock = threading.RLock()

    def fit(self: Self, frame: Any, y: None = None, *, max_gap: MaxGap = None) -> Self:
        """Learn from labelled rows, replacing any earlier fit. A fit that fails leaves that in place.

        To encode these same rows for training, call `fit_transform` instead.

        Parameters
        ----------
        frame : pandas, Polars, Dask or Spark DataFrame, Arrow table, or Files
            Holds the keys, the target, and any order or fold columns.
        y
            Is refused. The encoders of `distenc.sklearn` take ``X`` and ``y`` apart.
        max_gap : str, timedelta or float, optional
            Under a half-life, a few rows beyond a long time without any are refused, since all other labels would fade
            to nothing. This says that a gap up to that length is real.

        Returns
        -------
        The encoder.
        """
        _refuse_labels(y)
        backend = backend_for(frame)
        with self._changing_fit():
            recipes = preparation.for_fit(backend, self._recipes(), training_values=False)
            self._start_from(ModelSet.of(recipes, backend.fit(recipes)), backend, max_gap)
            self._fitted_frames = FittedFrames.of([frame])
        return self

    def partial_fit(
        self: Self, frame: Any, batch_id: str | int | date | None = None, *, until: Until = None, max_gap: MaxGap = None
    ) -> Self:
        """Add a batch of rows to the fit, without reading the earlier ones. The first batch needs no fit before it.

        Threads may call it at once. They take turns.

        Parameters
        ----------
        frame : pandas, Polars, Dask or Spark DataFrame, Arrow table, or Files
            As for `fit`. It may have no rows, or no labels.
        batch_id : str, int or date, optional
            Is added to `batches_`. If it is there already, nothing is read and nothing changes.
        until : number, date, datetime or ISO text, optional
            With ``refresh``, move the clock on to the last refresh by this time, as after a night without rows.
        max_gap : str, timedelta or float, optional
            Under a half-life, a few rows beyond a long time without any are refused, since all other labels would fade
            to nothing. This says that a gap up to that length is real. Any longer one is then refused.

        Returns
        -------
        The encoder.
        """
        backend = backend_for(frame)
        checked_id = journal.checked_id(batch_id)
        with self._changing_fit():
            if not (self._models and self._models.journal.find(checked_id)):
                self._add(self._addition(backend, checked_id, until, max_gap, training_values=False))
                self._fitted_frames = FittedFrames.of([*self._fitted_frames.frames, frame])
        return self

    def merge(self: Self, other: Self) -> Self:
        """A new encoder for the rows of this one and of another. Both stay as they are.

        Parameters
        ----------
        other
            An encoder of the same class and parameters, and fitted on other rows.
        """
        if type(other) is not type(self):
            raise InvalidTypeError(f"A {type(self).__name__} merges with another, not with a {type(other).__name__}.")
        first = self._fitted()
        second = other._fitted()
        if difference := first.recipes.difference(second.recipes):
            raise InvalidValueError(f"The encoders were fitted with different {difference}. Fit both alike.")
        for ours, theirs in zip(first.recipes.members, second.recipes.members, strict=True):
            if isinstance(ours, Binned) and isinstance(theirs, Binned) and ours.edges != theirs.edges:
                raise InvalidValueError(
                    f"The encoders found other quantiles of {ours.name!r}. Add the rows by partial_fit, or fit both "
                    f"with the same edges, such as {list(ours.edges)}."
                )
        merged_journal = first.journal.merged(second.journal)
        result = copy.copy(self)
        result._models = replace(ModelSet.merged([first, second], Budget.current().rewriter), journal=merged_journal)
        result._fitted_frames = FittedFrames.of([*self._fitted_frames.frames, *other._fitted_frames.frames])
        result._provenance = self._provenance.merged(other._provenance)
        return result

    def forget(self: Self, values: Mapping[str, Iterable[Any]]) -> Self:
        """A new encoder that has these values in no key, cross or waiting label. This one stays as it is.

        They are then unseen. Their labels remain in the prior, and in the sums of keys without that column. When the
        new encoder is saved, they are also deleted from every earlier version in that folder.

        Parameters
        ----------
        values : dict
            From a column of the keys to a list of its values.

        Examples
        --------
        >>> import distenc, pandas as pd
        >>> encoder = distenc.MeanEncoder(["user"], "y").fit(pd.DataFrame({"user": ["ann", "bo"], "y": [1, 0]}))
        >>> encoder.forget({"user": ["ann"]}).table("user")["user"].tolist()
        ['bo']
        """
        model = self._fitted()
        checked = preparation.values_to_forget(values)
        for name in checked:
            dropping.check_can_forget(model.recipes, name)
        rest = model.forgotten(checked, Budget.current().rewriter)
        return self._edited(rest, self._provenance.after_forget(checked))

    def prune(self: Self, min_weight: float) -> Self:
        """A new encoder without the categories that weigh too little. They are then unseen. This one stays as it is.

        Parameters
        ----------
        min_weight : float
            A category stays if its labels, faded to the clock, weigh this much for some target under some half-life.
            Without weights and half-lives, it is a number of labels.
        """
        least = checks.number("min_weight", min_weight, least=0)
        rest = self._fitted().pruned(least, Budget.current().rewriter)
        return self._edited(rest, self._provenance.after(least))

    def fit_transform(
        self, frame: Frame, y: None = None, *, max_gap: MaxGap = None, partition_info: object = None
    ) -> Frame:
        """Fit, and encode the same rows for training.

        Call it once, on the whole frame. Called on one partition or batch after another, it would
        fit each alone. On Dask and Spark the fit runs now and the result is lazy; it may read
        the frame again, which must then give the same rows.

        Parameters
        ----------
        frame : pandas, Polars, Dask or Spark DataFrame, Arrow table, or Files
            Holds the keys, the target, and any order or fold columns.
        y
            Is refused. The encoders of `distenc.sklearn` take ``X`` and ``y`` apart.
        max_gap : str, timedelta or float, optional
            As for `fit`.
        partition_info
            Not for callers. Dask's ``map_partitions`` passes it, and is refused.

        Returns
        -------
        A frame of the same kind, with `output_columns` after its own.
        """
        _refuse_labels(y)
        refuse_partition(partition_info, "fit_transform")
        if dask_is_inferring_meta():
            return shape_of_result(frame, self._recipes())
        backend = backend_for(frame)
        with self._changing_fit() as new_folders:
            recipes = preparation.for_fit(backend, self._recipes(), training_values=True)
            training = backend.train(recipes)
            model = ModelSet.of(recipes, training.models)
            model.lead.overall.warn_if_all_tie()
            self._start_from(model, backend, max_gap)
            return cast(Frame, backend.keeping_folders(training.encoded, new_folders))

    @pinned_by_dask
    def transform(self, frame: Frame, *, partition_info: object = None) -> Frame:
        """Encode new rows by lookup. It never reads the target, and is lazy on Dask and Spark.

        On the training rows, each would see its own label. So a `CatBoostEncoder` or a `TargetEncoder` refuses the
        very frame that `fit` or `partial_fit` read, while that holds a target.

        Parameters
        ----------
        frame : pandas, Polars, Dask or Spark DataFrame, Arrow table, or Files
            Holds the keys, and any value or time that an output compares. A Spark frame may be streaming.
        partition_info
            Not for callers. Dask's ``map_partitions`` passes it, and the work then stays in one thread.

        Returns
        -------
        A frame of the same kind, with `output_columns` after its own.
        """
        model = self._fitted()
        backend = backend_for(frame, in_task=partition_info is not None)
        blueprints = model.blueprints
        schema.check_present(backend.names, blueprints.scored_columns, ignore_case=backend.ignores_case)
        schema.check_free(backend.names, blueprints.outputs, ignore_case=backend.ignores_case)
        if dask_is_inferring_meta():
            return shape_of_result(frame, model.recipes)
        backend = backend.suited_to(model, blueprints.scored_columns)
        for one in model:
            one.overall.check_can_score()
            one.check_types(backend.type_of, backend.text_advice)
        targets = [name for name in model.recipes.hidden_targets if name in backend.names]
        if targets and frame in self._fitted_frames:
            raise InvalidValueError(
                "This is the frame that the encoder was fitted on, so transform would give each row its own label. "
                "For training values, call fit_transform in place of both. To look the rows up all the same, drop the "
                f"target {targets[0]!r} from the frame."
            )
        scored = backend.score(model)
        return cast(Frame, backend.keeping_folders(scored, model.work_folders))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted encoder to a folder, as its next version. `distenc.load` reads it.

        If its fit came from that folder, or was saved there, the save fails where another writer has saved since, whose
        batches would be lost. The batches that `ModelStore` keeps there stay replaceable.

        Parameters
        ----------
        path : str or path
            A local path or any fsspec URL.
        """
        with self._lock:
            self._models, self._provenance = saving.save(ModelFolder.of(path), self._fitted(), self._provenance)

    @property
    def output_columns(self) -> list[str]:
        """The names of the columns that the encoder adds. With a multiclass target, it needs `classes` or a fit."""
        recipes = self._models.recipes if self._models else self._recipes()
        for target in recipes.targets:
            if not target.counted_classes:
                raise NotFittedError(f"The outputs depend on the classes of {target.name!r}. Fit, or give classes.")
        return list(recipes.outputs)

    def __copy__(self: Self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self), _lock=threading.RLock())
        return other

    def __deepcopy__(self: Self, memo: dict[int, Any]) -> Self:
        """A copy with parameters of its own. It shares the model, which never changes."""
        other = memo[id(self)] = object.__new__(type(self))
        other.__setstate__(copy.deepcopy(self._without_models().__getstate__(), memo))
        other._models = self._models
        other._provenance = self._provenance
        other._fitted_frames = self._fitted_frames
        return other

    def __getstate__(self) -> dict[str, Any]:
        """What a pickle holds: the parameters, any subclass's attributes, and the fit as plain data."""
        fit = {
            "model": None if self._models is None else pickles.to_plain_data(self._models),
            "seen_versions": dict(self._provenance.seen_versions),
            "has_to_erase": self._provenance.has_to_erase,
        }
        return {name: value for name, value in vars(self).items() if name not in _FIT_ATTRIBUTES} | {"_fit": fit}

    def __setstate__(self, state: dict[str, Any]) -> None:
        attributes = dict(earlier_pickles.encoder_state(state))
        fit = attributes.pop("_fit")
        vars(self).update(attributes)
        model = fit["model"]
        self._models = pickles.from_plain_data(model) if isinstance(model, dict) else model
        self._provenance = Provenance(fit["seen_versions"], forgotten=None if fit.get("has_to_erase") else ())
        self._fitted_frames = FittedFrames()
        self._lock = threading.RLock()

    def __dask_tokenize__(self) -> str:
        return self._models.token if self._models else repr(self)

    def _without_models(self: Self) -> Self:
        other = copy.copy(self)
        other._models = None
        return other

    def _without_fit(self: Self) -> Self:
        """A copy that is as if it had never been fitted."""
        other = copy.copy(self)
        Encoder.__init__(other)
        return other

    def _recipes(self) -> RecipeSet:
        """The parameters as they are now, checked."""
        raise NotImplementedError

    @contextmanager
    def _changing_fit(self) -> Iterator[set[WorkFolder]]:
        """Let one thread at a time read and replace the fit. Gives the set of the work folders that it makes."""
        with self._lock, work_folders.recording() as new_folders:
            yield new_folders
        work_folders.sweep()

    def _start_from(self, model: ModelSet, backend: Backend, max_gap: MaxGap) -> None:
        """Take the model of a frame in place of any earlier fit."""
        for one in model:
            one.overall.check_labelled()
        check_fit(None, model, backend, max_gap)
        self._models = model
        self._provenance = Provenance(forgotten=self._provenance.forgotten or ())  # a save still has to delete those
        self._fitted_frames = FittedFrames()

    def _addition(
        self,
        backend: Backend,
        batch_id: journal.BatchId | None,
        until: Until,
        max_gap: MaxGap,
        *,
        training_values: bool,
    ) -> Addition:
        recipes = self._recipes()
        return Addition.of(backend, recipes, self._models, batch_id, until, max_gap, training_values=training_values)

    def _add(self, addition: Addition) -> None:
        """Take the model after a batch that gets no training values."""
        self._continue_with(addition.added(), addition, has_output=False)

    def _continue_with(self, model: ModelSet, addition: Addition, *, has_output: bool) -> None:
        """Take the model after a batch. The batch's own statistics are kept only if a save can use them."""
        is_kept = self._provenance.follows_ledger and addition.batch_id is not None
        step = AddedBatch(str(addition.batch_id), Record(addition.alone, has_output=has_output)) if is_kept else None
        self._provenance = self._provenance.after(step)
        self._models = model

    def _edited(self: Self, model: ModelSet, provenance: Provenance) -> Self:
        """A copy of the encoder whose model has lost some categories."""
        result = copy.copy(self)
        result._models = replace(model, journal=model.journal.after_edit())
        result._provenance = provenance
        return result


def _refuse_labels(y: object) -> None:
    if y is not None:
        raise InvalidTypeError(
            "This encoder takes one frame that holds the target column too. To pass X and y apart, take the "
            "encoder of the same name from distenc.sklearn."
        )
