"""`FeatureSet`: several encoders as one."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from distenc import checks
from distenc.encoders.classes import AnyEncoder, encoder_of
from distenc.encoders.ordered import OrderedEncoder
from distenc.encoders.single import SingleEncoder
from distenc.errors import InvalidTypeError
from distenc.model.sets import ModelSet
from distenc.naming import public
from distenc.spec.recipe_sets import RecipeSet


@public
class FeatureSet(OrderedEncoder):
    """Several encoders as one: it reads a frame as often as one does, and has one model.

    It adds the outputs that its encoders would add one after the other, with the same values.

    Parameters
    ----------
    encoders : list
        Any of distenc's other encoders. Only their parameters are used, and they stay unfitted. All have the same
        ``dtype``, and the ordered ones the same ``order_by``, ``refresh`` and ``refresh_offset``.

    Examples
    --------
    >>> import distenc, pandas as pd
    >>> frame = pd.DataFrame({"card": "a", "t": [1, 2, 4], "amount": [10, 30, 80], "fraud": [0, 0, 1]})
    >>> features = distenc.FeatureSet([
    ...     distenc.CatBoostEncoder(["card"], "fraud", order_by="t", prior=0.5),
    ...     distenc.HistoryEncoder(["card"], "amount", order_by="t", outputs=["ratio", "since"]),
    ... ])
    >>> features.fit_transform(frame)[features.output_columns].iloc[-1].round(3).to_dict()
    {'card_te': 0.167, 'card_amount_ratio': 4.0, 'card_since': 2.0}
    """

    def __init__(self, encoders: Iterable[AnyEncoder]) -> None:
        super().__init__()
        self.encoders: Any = list(encoders) if isinstance(encoders, Iterator) else encoders

    @property
    def encoders_(self) -> list[AnyEncoder]:
        """A fitted copy of each encoder, to read its `table`, say. Changing a copy leaves the set as it is."""
        fitted = []
        for model in self._fitted():
            fitted.append(encoder_of(model.recipe))
            fitted[-1]._models = ModelSet((model,), journal=self._fitted().journal)
            fitted[-1]._fitted_frames = self._fitted_frames
        return fitted

    def __repr__(self) -> str:
        return f"FeatureSet({self.encoders!r})"

    def __getstate__(self) -> dict[str, Any]:
        """What a pickle holds. It has no fit that an encoder came with, which `forget` would not reach."""
        state = super().__getstate__()
        if checks.is_listing(self.encoders):
            state["encoders"] = [one._without_fit() if isinstance(one, SingleEncoder) else one for one in self.encoders]
        return state

    def _recipes(self) -> RecipeSet:
        if not checks.is_listing(self.encoders):
            raise InvalidTypeError(f"A FeatureSet takes a list of encoders, not a {type(self.encoders).__name__}.")
        if others := [one for one in self.encoders if not isinstance(one, SingleEncoder)]:
            class_ = type(others[0])
            advice = "List its encoders in its place" if class_ is FeatureSet else "Take those of distenc itself"
            raise InvalidTypeError(f"A FeatureSet cannot hold a {class_.__module__}.{class_.__name__}. {advice}.")
        return RecipeSet.of_feature_set(one._recipe() for one in self.encoders)
