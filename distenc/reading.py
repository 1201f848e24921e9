"""The part of an encoder that only reads its fit, and needs no frame."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from distenc import display, parameters
from distenc.errors import InvalidTypeError, MissingColumnError, NotFittedError
from distenc.model import Model
from distenc.recipe import label
from distenc.smoothing import Sigmoid

if TYPE_CHECKING:
    import pandas as pd

    from distenc.sql import SqlExport


class ReadsFit:
    _model: Model | None

    def transform_row(self, row: Mapping[str, Any]) -> dict[str, float]:
        """Encode one new row, with the values and the errors of `transform`. Threads may call it at once.

        The first call builds a dict of each key's categories. Nothing is compiled.

        Parameters
        ----------
        row : dict
            The value of each column of the keys. Other entries are ignored.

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
        return {output: scorer.value(row) for output, scorer in self._fitted().row_scorers}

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
        An object with ``query``, ``tables`` (Arrow tables by name) and ``write(folder)``.

        Examples
        --------
        >>> import distenc, pandas as pd
        >>> frame = pd.DataFrame({"dest": ["LAX", "LAX", "SFO"], "late": [1, 0, 0]})
        >>> export = distenc.MeanEncoder(["dest"], "late").fit(frame).to_sql("flights")
        >>> export.tables["lookup_0"].to_pydict()
        {'key_0': ['LAX', 'SFO'], 'encoding': [0.5, 0.0]}
        """
        from distenc.sql import export

        return export(self._fitted(), source, dialect, name)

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

        return fitted_table(self._fitted(), self._position(key))

    def plot(self, key: str | Sequence[str], *, ax: Any = None) -> Any:
        """Draw the raw and the shrunk mean of a key's categories against their counts. It needs matplotlib.

        Parameters
        ----------
        key : str or tuple of str
            As it is listed in ``columns``.
        ax : matplotlib Axes, optional
            By default those of a new figure.

        Returns
        -------
        matplotlib Axes
        """
        return display.plot(self._fitted(), self._position(key), ax)

    @property
    def batches_(self) -> list[str | int]:
        """The ids of the batches that were added since `fit`, oldest first. A date is its ISO text."""
        return [batch.id for batch in self._fitted().journal.batches]

    @property
    def prior_(self) -> float:
        """The prior at scoring."""
        return self._fitted().fitting.prior

    @property
    def smoothing_(self) -> dict[str | tuple[str, ...], float | Sigmoid]:
        """Each key's smoothing. With ``smoothing="auto"``, the m that was chosen."""
        model = self._fitted()
        return {label(key): fitted.smoothing for key, fitted in zip(model.recipe.keys, model.fitted, strict=True)}

    def _repr_html_(self) -> str | None:
        """Before a fit there is none, and a notebook shows the `repr`."""
        return None if self._model is None else display.summary(type(self).__name__, self._model)

    def _fitted(self) -> Model:
        if self._model is None:
            raise NotFittedError(f"This {type(self).__name__} is not fitted. Call fit or fit_transform first.")
        return self._model

    def _position(self, key: str | Sequence[str]) -> int:
        listed, members = self._fitted().recipe.keys, parameters.names("key", key)
        if members not in listed:
            raise MissingColumnError(f"The encoder has no key {key!r}. It has {list(map(label, listed))!r}.")
        return listed.index(members)
