"""The part of an encoder that only reads its fit, and needs no frame."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from distenc.errors import InvalidTypeError, MissingColumnError, NotFittedError
from distenc.export import plot, summary
from distenc.export.single_rows import RowScorer
from distenc.model.sets import ModelSet
from distenc.spec.keys import Member, as_written, checked_key

if TYPE_CHECKING:
    import pandas as pd

    from distenc.export.sql import SqlExport


class ReadsFit:
    """The methods and attributes that show or apply a fit without a frame."""

    _models: ModelSet | None

    def transform_row(self, row: Mapping[str, Any]) -> dict[str, float]:
        """Encode one new row, with the values and the errors of `transform`. Threads may call it at once.

        The first call builds a dict of each key's categories. Nothing is compiled.

        Parameters
        ----------
        row : dict
            The value of each column that `transform` reads. Other entries are ignored.

        Returns
        -------
        dict
            A float for each of `output_columns`. A null is NaN.

        Examples
        --------
        >>> import distenc, pandas as pd
        >>> frame = pd.DataFrame({"dest": ["LAX", "LAX", "SFO"], "late": [1, 0, 0]})
        >>> distenc.MeanEncoder(["dest"], "late").fit(frame).transform_row({"dest": "LAX"})
        {'dest_te': 0.5}
        """
        if not isinstance(row, Mapping):
            raise InvalidTypeError(f"transform_row takes a dict of one row's values, not a {type(row).__name__}.")
        outputs: dict[str, float] = {}
        for model in self._fitted().models:
            outputs |= model.derived("row scorer", RowScorer).outputs(row)
        return outputs

    def to_sql(
        self, source: str | Sequence[str], *, dialect: str = "ansi", name: str | Sequence[str] = "lookup"
    ) -> SqlExport:
        """Lookup tables, and a query that gives what `transform` gives.

        Parameters
        ----------
        source : str or tuple of str
            The table or view to score: its name, or the parts of one, as in ``("schema", "flights")``.
        dialect : {"ansi", "duckdb", "spark"}
            Only the last two check the columns' types, and take NaN as missing.
        name : str or tuple of str
            The tables are called this, with ``_0``, ``_1`` and so on after it.

        Returns
        -------
        An object with ``query``, ``tables`` (Arrow tables by name) and ``write(folder)``. For a key that is too
        large for the memory, use only ``write``.

        Examples
        --------
        >>> import distenc, pandas as pd
        >>> frame = pd.DataFrame({"dest": ["LAX", "LAX", "SFO"], "late": [1, 0, 0]})
        >>> export = distenc.MeanEncoder(["dest"], "late").fit(frame).to_sql("flights")
        >>> export.tables["lookup_0"].to_pydict()
        {'key_0': ['LAX', 'SFO'], 'encoding': [0.5, 0.0]}
        """
        from distenc.export.sql import export

        return export(self._fitted(), source, dialect, name)

    def summary(self) -> pd.DataFrame:
        """Which keys matter: a row for each key and target.

        Returns
        -------
        pandas.DataFrame
            ``key`` and ``target``; the number of ``categories``; the share of those that are ``rare``, with under 10
            labelled rows; the ``smoothing``; and the share of the target's variance that the key has ``explained``
            beyond chance. That is near 0 for a key that tells nothing, such as a unique id. It is NaN if all labels
            fade. A `FeatureSet` has each encoder's rows in turn, with its place in the set as ``encoder``.

        Examples
        --------
        >>> import distenc, pandas as pd
        >>> frame = pd.DataFrame({"id": range(40), "city": ["a", "b"] * 20, "y": [1, 0] * 20})
        >>> distenc.TargetEncoder(["id", "city"], "y").fit(frame).summary()[["key", "explained"]].values.tolist()
        [['id', 0.0], ['city', 1.0]]
        """
        return summary.as_frame(self._fitted())

    @property
    def batches_(self) -> list[str | int]:
        """The ids of the batches that were added since `fit`, oldest first. A date is its ISO text."""
        return [batch.id for batch in self._fitted().journal.batches]

    def _repr_html_(self) -> str | None:
        """What a notebook shows. Before a fit it is None, and the `repr` is shown."""
        return None if self._models is None else summary.as_html(type(self).__name__, self._models)

    def _fitted(self) -> ModelSet:
        if self._models is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted. Call fit or fit_transform first.")
        return self._models


class ReadsTables(ReadsFit):
    """The further ones of an encoder that is no `FeatureSet`, and so has one table for each key."""

    def table(self, key: Member | Sequence[Member]) -> pd.DataFrame:
        """One key's fitted table, sorted by category.

        Parameters
        ----------
        key : str or tuple of str
            As it is listed in ``columns``.

        Returns
        -------
        pandas.DataFrame
            The key's columns, ``count`` (labelled rows), ``sum``, and the outputs that `transform` gives.
            A key with a parent has no outputs here, since they depend on each row's parent. Nor are "ratio" and
            "since" there, which depend on the row itself.
        """
        from distenc.export.fitted_table import fitted_table

        return fitted_table(self._fitted().lead, self._position(key))

    def _position(self, key: Member | Sequence[Member]) -> int:
        keys = self._fitted().lead.recipe.keys
        wanted = checked_key("key", key)
        if wanted not in keys:
            raise MissingColumnError(f"The encoder has no key {key!r}. It has {list(map(as_written, keys))!r}.")
        return keys.index(wanted)


class ReadsMeans(ReadsTables):
    """The further ones of an encoder that has a target."""

    def plot(self, key: Member | Sequence[Member], *, target: Any = None, ax: Any = None) -> Any:
        """Draw the raw and the shrunk mean of a key's categories against their counts. It needs matplotlib.

        Parameters
        ----------
        key : str or tuple of str
            As it is listed in ``columns``.
        target : str or tuple, optional
            Which of several targets, classes or half-lives, as `prior_` names it. By default the first.
        ax : matplotlib Axes, optional
            By default those of a new figure.

        Returns
        -------
        matplotlib Axes
        """
        names = self._fitted().lead.recipe.layout.channel_names
        if target is not None and target not in names:
            raise MissingColumnError(f"The encoder has no target {target!r}. It has {names!r}.")
        channel = 0 if target is None else names.index(target)
        return plot.draw(self._fitted().lead, self._position(key), channel, ax)

    @property
    def prior_(self) -> Any:
        """The prior at scoring. With several targets, a dict by target.

        With classes it is by ``(target, class)``. With several half-lives, a tuple ends in one: ``(target, "7d")``.
        """
        model = self._fitted().lead
        return _one_or_all(zip(model.recipe.layout.channel_names, model.overall.priors, strict=True))

    @property
    def smoothing_(self) -> dict[Any, Any]:
        """Each key's smoothing. With "auto", the m that was chosen. With several targets, a dict by target."""
        model = self._fitted().lead
        names = [channel.target.name for channel in model.recipe.layout.channels]
        by_key = zip(model.recipe.keys, model.fitted_keys, strict=True)
        return {as_written(key): _one_or_all(zip(names, fitted.smoothing, strict=True)) for key, fitted in by_key}


def _one_or_all(pairs: Iterable[tuple[Any, Any]]) -> Any:
    """A dict of these names and values or, if there is only one name, its value."""
    values = dict(pairs)
    return values if len(values) > 1 else values.popitem()[1]
