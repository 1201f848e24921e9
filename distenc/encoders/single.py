"""What the encoders with parameters of their own share. A `FeatureSet` has several of those in their place."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from typing import Any, ClassVar

from distenc.encoders.base import Encoder
from distenc.encoders.reading import ReadsTables
from distenc.spec import parameters
from distenc.spec.recipe import Recipe
from distenc.spec.recipe_sets import RecipeSet


class SingleEncoder(Encoder, ReadsTables):
    """An encoder of one recipe. Its constructor only stores the arguments, and a fit checks them."""

    #: Which of `parameters.ENCODERS` the class is.
    _KIND: ClassVar[str]

    columns: Any

    def __init__(self, arguments: dict[str, Any]) -> None:
        """`arguments` are the `locals()` of a subclass's constructor. Each parameter becomes an attribute."""
        super().__init__()
        for parameter in parameters.of_encoder(self._KIND):
            value = arguments[parameter.name]
            setattr(self, parameter.name, list(value) if isinstance(value, Iterator) else value)

    def __repr__(self) -> str:
        defaults = {name: parameter.default for name, parameter in inspect.signature(type(self)).parameters.items()}
        values = {name: getattr(self, name) for name in defaults}
        has_auto_prior = defaults.get("prior") == "auto"
        if has_auto_prior and self._models and values["prior"] == self._models.lead.recipe.visibility.default_prior:
            del values["prior"]  # a stored model has what "auto" stood for
        changed = [f"{name}={value!r}" for name, value in values.items() if repr(value) != repr(defaults[name])]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A parameter that an older release lacked gets its default."""
        super().__setstate__(state)
        vars(self).update(parameters.with_defaults(self._KIND, vars(self)))

    def _recipe(self) -> Recipe:
        """The parameters as they are now, checked."""
        return Recipe.of(self._KIND, {one.name: getattr(self, one.name) for one in parameters.of_encoder(self._KIND)})

    def _recipes(self) -> RecipeSet:
        return RecipeSet((self._recipe(),))
