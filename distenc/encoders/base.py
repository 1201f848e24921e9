"""What the three encoders share."""

from __future__ import annotations

import copy
import inspect
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import date
from typing import Any, TypeVar, cast

from distenc.backends import Backend, backend_for
from distenc.encoders.dask_guards import dask_is_inferring_meta, pinned_by_dask, refuse_partition, shape_of_result
from distenc.encoders.reading import ReadsFit
from distenc.errors import InvalidTypeError, InvalidValueError, NotFittedError
from distenc.model import journal, merging, warning_signs
from distenc.model.model import Model
from distenc.spec import order_ranges as spans
from distenc.spec import schema
from distenc.spec.recipe import Recipe
from distenc.spec.schemes import Ordered, Scheme
from distenc.storage import model_folders as storage
from distenc.storage import work_folders
from distenc.storage.work_folders import WorkFolder

Frame = TypeVar("Frame")
Self = TypeVar("Self", bound="Encoder")


class Encoder(ReadsFit, ABC):
    """A constructor only stores its arguments. They are checked when the encoder is fitted."""

    columns: Any
    target: Any
    target_type: Any

    def __init__(self, arguments: dict[str, Any]) -> None:
        """`arguments` are the `locals()` of a subclass's constructor. Each becomes an attribute."""
        for name, value in arguments.items():
            if name not in ("self", "__class__"):
                setattr(self, name, list(value) if isinstance(value, Iterator) else value)
        self._model: Model | None = None
        #: For each folder that the fit was loaded from or saved to, the newest version there at that time.
        self._seen: dict[str, int] = {}
        self._is_incremental = False
        self._lock = threading.RLock()

    def fit(self: Self, frame: Any) -> Self:
        """Learn from labelled rows, replacing any earlier fit. A fit that fails leaves that in place.

        To encode these same rows for training, call `fit_transform` instead.

        Parameters
        ----------
        frame : pandas, Polars, Dask or Spark DataFrame, or Arrow table
            Holds the keys, the target, and any order or fold columns.

        Returns
        -------
        The encoder.
        """
        backend = backend_for(frame)
        with self._changing_fit():
            self._start_from(backend.aggregate(self._prepare(backend, training_values=False)))
        return self

    def partial_fit(self: Self, frame: Any, batch_id: str | int | date | None = None) -> Self:
        """Add a batch of rows to the fit, without reading the earlier ones. The first batch needs no fit before it.

        Threads may call it at once. They take turns.

        Parameters
        ----------
        frame : pandas, Polars, Dask or Spark DataFrame, or Arrow table
            As for `fit`. It may have no rows, or no labels.
        batch_id : str, int or date, optional
            Is added to `batches_`. If it is there already, nothing is read and nothing changes.

        Returns
        -------
        The encoder.
        """
        backend, checked = backend_for(frame), journal.checked_id(batch_id)
        with self._changing_fit():
            if not (self._model and self._model.journal.find(checked)):
                self._add(self._with_batch(backend, checked), checked)
            self._is_incremental = True
        return self

    def merge(self: Self, other: Self) -> Self:
        """A new encoder for the rows of this one and of another. Both stay as they are.

        Parameters
        ----------
        other : encoder
            Of the same class and parameters, and fitted on other rows.
        """
        if type(other) is not type(self):
            raise InvalidTypeError(f"A {type(self).__name__} merges with another, not with a {type(other).__name__}.")
        first, second = self._fitted(), other._fitted()
        if difference := first.recipe.difference(second.recipe):
            raise InvalidValueError(f"The encoders were fitted with different {difference}. Fit both alike.")
        both, result = first.journal.merged(second.journal), copy.copy(self)
        model = merging.merged(first, second, lambda: work_folders.new(on_this_machine=True))
        result._model, result._is_incremental = replace(model, journal=both), True
        result._seen = other._seen | self._seen
        return result

    def fit_transform(self, frame: Frame, *, partition_info: object = None) -> Frame:
        """Fit, and encode the same rows for training.

        Call it once, on the whole frame. Called on one partition or batch after another, it would
        fit each alone. On Dask and Spark the fit runs now and the result is lazy; it reads the
        frame again, which must then give the same rows.

        Parameters
        ----------
        frame : pandas, Polars, Dask or Spark DataFrame, or Arrow table
            Holds the keys, the target, and any order or fold columns.
        partition_info
            Not for callers. Dask's ``map_partitions`` passes it, and is refused.

        Returns
        -------
        A frame of the same kind, with `output_columns` after its own.
        """
        refuse_partition(partition_info, "fit_transform")
        if dask_is_inferring_meta():
            return shape_of_result(frame, self._recipe())
        backend = backend_for(frame)
        with self._changing_fit() as new_folders:
            recipe = self._prepare(backend, training_values=True)
            if isinstance(recipe.scheme, Ordered):
                model, encoded = backend.scan(recipe, None)
                warning_signs.check_span(model.fitting)
            else:
                model, encoded = backend.look_up_cells(recipe)
            self._start_from(model)
            return cast(Frame, backend.keeping_folders(encoded, new_folders))

    @pinned_by_dask
    def transform(self, frame: Frame, *, partition_info: object = None) -> Frame:
        """Encode new rows by lookup. It never reads the target, and is lazy on Dask and Spark.

        Do not use it on the training rows: each would see its own label.

        Parameters
        ----------
        frame : pandas, Polars, Dask or Spark DataFrame, or Arrow table
            Holds the keys. A Spark frame may be streaming.
        partition_info
            Not for callers. Dask's ``map_partitions`` passes it, and the work then stays in one thread.

        Returns
        -------
        A frame of the same kind, with `output_columns` after its own.
        """
        model = self._fitted()
        backend = backend_for(frame, in_task=partition_info is not None)
        schema.check_present(backend.names, model.recipe.members, ignore_case=backend.ignores_case)
        schema.check_free(backend.names, model.recipe.outputs, ignore_case=backend.ignores_case)
        if dask_is_inferring_meta():
            return shape_of_result(frame, model.recipe)
        model.fitting.check_scores()
        schema.check_scored_types(model, backend.type_of, backend.text_advice)
        scored = backend.look_up(model)
        return cast(Frame, backend.keeping_folders(scored, model.work_folders))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted encoder to a folder, as its next version. `distenc.load` reads it.

        If it came from that folder and has had batches added, the save fails where another writer
        has saved since, whose batches would be lost.

        Parameters
        ----------
        path : str or path
            A local path or any fsspec URL.
        """
        with self._lock:
            model, folder = self._fitted(), storage.Folder.of(path)
            after = folder.newest()
            if self._is_incremental:
                after = min(after, self._seen.get(folder.place.url, after))
            version = folder.save(model, after)
            self._seen = self._seen | {folder.place.url: version}
            # Only the folder knows which batches this fit replaced, and a later `partial_fit` must refuse them.
            if after and (saved := folder.journal(version)).replaced != model.journal.replaced:
                self._model = replace(model, journal=saved)

    @property
    def output_columns(self) -> list[str]:
        """The names of the columns that the encoder adds. With a multiclass target, it needs `classes` or a fit."""
        recipe = self._model.recipe if self._model else self._recipe()
        for target in recipe.targets:
            if not target.counted:
                raise NotFittedError(f"The outputs depend on the classes of {target.name!r}. Fit, or give classes.")
        return list(recipe.outputs)

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        given = ((name, repr(getattr(self, name))) for name in defaults)
        changed = (f"{name}={value}" for name, value in given if value != repr(defaults[name].default))
        return f"{type(self).__name__}({', '.join(changed)})"

    def __copy__(self: Self) -> Self:
        other = object.__new__(type(self))
        other.__setstate__(vars(self))
        return other

    def __getstate__(self) -> dict[str, Any]:
        if self._model:
            work_folders.hold_until_exit(self._model.work_folders)
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def __dask_tokenize__(self) -> str:
        return self._model.token if self._model else repr(self)

    @abstractmethod
    def _scheme(self) -> Scheme:
        """Check the encoder's own parameters."""

    def _recipe(self) -> Recipe:
        return Recipe.of(vars(self), self._scheme())

    @contextmanager
    def _changing_fit(self) -> Iterator[set[WorkFolder]]:
        """Let one thread at a time read and replace the fit. Gives the set of the work folders that it makes."""
        with self._lock, work_folders.recording() as new_folders:
            yield new_folders
        work_folders.sweep()

    def _start_from(self, model: Model) -> None:
        model.fitting.check_labelled()
        model.fitting.warn_of_light_weights()
        self._model, self._seen, self._is_incremental = model, {}, False

    def _with_batch(self, backend: Backend, batch_id: journal.BatchId | None) -> Model:
        """The model of any earlier rows and of the backend's."""
        history = self._model
        batch = backend.aggregate(self._prepare(backend, training_values=False, partial=True))
        if history is None:
            return batch
        if history.journal.may_hold_rows_of(batch_id):
            scheme = history.recipe.scheme
            if not (scheme.has_clock and spans.is_later(scheme, history.fitting.span, batch.fitting.span)):
                raise journal.counted_twice(batch_id)
        return merging.merged(history, batch, backend.work_folder)

    def _add(self, model: Model, batch_id: journal.BatchId | None) -> None:
        """Take the model that has one more batch than the present one."""
        model.fitting.warn_of_light_weights()
        self._model = replace(model, journal=journal.extended(self._model.journal if self._model else None, batch_id))
        self._is_incremental = True

    def _prepare(self, backend: Backend, *, training_values: bool, partial: bool = False) -> Recipe:
        """Make every check that needs no rows. Only then read the targets' classes, and look for warning signs."""
        recipe, history = self._recipe(), self._model if partial else None
        if history and (difference := history.recipe.difference(recipe)):
            raise InvalidValueError(
                f"The fit so far and this batch would have different {difference}. Undo the change, or fit afresh."
            )
        schema.check_present(backend.names, recipe.inputs, ignore_case=backend.ignores_case)
        if training_values:
            schema.check_free(backend.names, recipe.outputs, ignore_case=backend.ignores_case)
        schema.check_fitted_types(recipe, backend.type_of)
        if history:
            schema.check_scored_types(history, backend.type_of, backend.text_advice)
        backend.check(recipe, training_values=training_values)
        found = [backend.classes(target, recipe.timing) for target in recipe.targets]
        if history:
            recipe = replace(recipe, targets=history.recipe.targets)
        recipe = recipe.with_classes(found, earlier=partial)
        if training_values and any(target.is_multiclass for target in recipe.targets):
            schema.check_free(backend.names, recipe.outputs, ignore_case=backend.ignores_case)
        if training_values:
            warning_signs.check_keys(recipe)
        for name in warning_signs.text_order_columns(recipe):
            warning_signs.check_text_order(name, backend.some_text(name), backend.text_advice)
        if recipe.timing.label_time is not None:
            warning_signs.check_dropped_labels(recipe, backend.count_dropped_labels(recipe))
        return recipe
