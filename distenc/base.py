"""What the three encoders share."""

from __future__ import annotations

import inspect
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from distenc import parameters, schema, storage
from distenc.backends import Backend, backend_for
from distenc.errors import InvalidValueError, MissingColumnError, NotFittedError
from distenc.model import Model
from distenc.partitions import dask_is_inferring_meta, pinned_by_dask
from distenc.recipe import Recipe, label
from distenc.schemes import Ordered, Scheme
from distenc.smoothing import Sigmoid

if TYPE_CHECKING:
    import pandas as pd

Frame = TypeVar("Frame")
Self = TypeVar("Self", bound="Encoder")


class Encoder(ABC):
    """A constructor only stores its arguments. They are checked when the encoder is fitted."""

    def __init__(
        self, columns: Any, target: str, smoothing: Any, prior: Any, min_count: int,
        unseen: str, missing: str, positive: str | None, prefix: str, dtype: str,
    ) -> None:  # fmt: skip
        self.columns = list(columns) if isinstance(columns, Iterator) else columns
        self.target = target
        self.smoothing = smoothing
        self.prior = prior
        self.min_count = min_count
        self.unseen = unseen
        self.missing = missing
        self.positive = positive
        self.prefix = prefix
        self.dtype = dtype
        self._model: Model | None = None

    def fit(self: Self, frame: Any) -> Self:
        """Learn from labelled rows, replacing any earlier fit. A fit that fails leaves that in place.

        To encode these same rows for training, call `fit_transform` instead.

        Parameters
        ----------
        frame : pandas, Dask or Spark DataFrame
            Holds the keys, the target, and any order or fold columns.

        Returns
        -------
        The encoder.
        """
        backend = backend_for(frame)
        self._model = backend.aggregate(self._prepare(backend, training_values=False))
        return self

    def fit_transform(self, frame: Frame, *, partition_info: object = None) -> Frame:
        """Fit, and encode the same rows for training.

        Call it once, on the whole frame. Called on one partition or batch after another, it would
        fit each alone. On Dask and Spark the fit runs now and the result is lazy; it reads the
        frame again, which must then give the same rows.

        Parameters
        ----------
        frame : pandas, Dask or Spark DataFrame
            Holds the keys, the target, and any order or fold columns.
        partition_info
            Not for callers. Dask's ``map_partitions`` passes it, and is refused.

        Returns
        -------
        A frame of the same kind, with `output_columns` after its own.
        """
        if partition_info is not None:
            raise InvalidValueError(
                "map_partitions(encoder.fit_transform) would fit each partition alone, with its own prior and "
                "order, which leaks labels. Call encoder.fit_transform(ddf) on the whole Dask frame."
            )
        if dask_is_inferring_meta():
            return _shape_of_result(frame, self._recipe())
        backend = backend_for(frame)
        recipe = self._prepare(backend, training_values=True)
        train = backend.scan if isinstance(recipe.scheme, Ordered) else backend.look_up_cells
        self._model, encoded = train(recipe)
        return cast(Frame, encoded)

    @pinned_by_dask
    def transform(self, frame: Frame, *, partition_info: object = None) -> Frame:
        """Encode new rows by lookup. It never reads the target, and is lazy on Dask and Spark.

        Do not use it on the training rows: each would see its own label.

        Parameters
        ----------
        frame : pandas, Dask or Spark DataFrame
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
            return _shape_of_result(frame, model.recipe)
        schema.check_scored_types(model, backend.type_of)
        return cast(Frame, backend.look_up(model))

    def table(self, key: str | Sequence[str]) -> pd.DataFrame:
        """One key's fitted table, sorted by category.

        Parameters
        ----------
        key : str or tuple of str
            As it is listed in ``columns``.

        Returns
        -------
        pandas.DataFrame
            The key's columns, ``count`` (labelled rows), ``sum``, and the value that `transform` gives.
        """
        from distenc.table import fitted_table

        model = self._fitted()
        members = parameters.names("key", key)
        if members not in model.recipe.keys:
            raise MissingColumnError(f"The encoder has no key {key!r}. It has {list(map(label, model.recipe.keys))!r}.")
        return fitted_table(model, model.recipe.keys.index(members))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted encoder to a folder, as its next version. `distenc.load` reads it.

        Parameters
        ----------
        path : str or path
            A local path or any fsspec URL.
        """
        storage.save(self._fitted(), path)

    @property
    def output_columns(self) -> list[str]:
        """The names of the columns that the encoder adds."""
        return list((self._model.recipe if self._model else self._recipe()).outputs)

    @property
    def prior_(self) -> float:
        """The prior at scoring."""
        return self._fitted().fitting.prior

    @property
    def smoothing_(self) -> dict[str | tuple[str, ...], float | Sigmoid]:
        """Each key's smoothing. With ``smoothing="auto"``, the m that was chosen."""
        model = self._fitted()
        return {label(key): fitted.smoothing for key, fitted in zip(model.recipe.keys, model.fitted, strict=True)}

    def __repr__(self) -> str:
        defaults = inspect.signature(type(self)).parameters
        given = ((name, repr(getattr(self, name))) for name in defaults)
        changed = (f"{name}={value}" for name, value in given if value != repr(defaults[name].default))
        return f"{type(self).__name__}({', '.join(changed)})"

    def __dask_tokenize__(self) -> str:
        return self._model.token if self._model else repr(self)

    @abstractmethod
    def _scheme(self) -> Scheme:
        """Check the encoder's own parameters."""

    def _recipe(self) -> Recipe:
        return Recipe.of(vars(self), self._scheme())

    def _fitted(self) -> Model:
        if self._model is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted. Call fit or fit_transform first.")
        return self._model

    def _prepare(self, backend: Backend, *, training_values: bool) -> Recipe:
        """Make every check that needs no rows. Only then read a text target's classes."""
        recipe = self._recipe()
        schema.check_present(backend.names, recipe.inputs, ignore_case=backend.ignores_case)
        if training_values:
            schema.check_free(backend.names, recipe.outputs, ignore_case=backend.ignores_case)
        schema.check_fitted_types(recipe, backend.type_of)
        backend.check(recipe, training_values=training_values)
        return recipe.with_classes(backend.classes(recipe.target))


def _shape_of_result(frame: Frame, recipe: Recipe) -> Frame:
    from distenc.backends.local.results import with_empty_outputs

    return cast(Frame, with_empty_outputs(frame, recipe))
