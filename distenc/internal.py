"""What the fronts, the store and the command line may ask of an encoder: its recipe, its model, and a batch's steps.

They touch no underscored attribute of an encoder, which `make lint` checks. None of this is public.
"""

from __future__ import annotations

import copy
from typing import Any, TypeVar

from distenc.backends import backend_for
from distenc.encoders.additions import Addition
from distenc.encoders.base import Encoder
from distenc.encoders.classes import CLASSES
from distenc.encoders.feature_sets import FeatureSet
from distenc.encoders.fitted_frames import FittedFrames
from distenc.encoders.loading import load_from
from distenc.encoders.single import SingleEncoder
from distenc.model.sets import ModelSet
from distenc.spec.recipe import Recipe
from distenc.spec.recipe_sets import RecipeSet
from distenc.spec.visible import Visible
from distenc.storage.model_folders import ModelFolder

__all__ = [
    "CLASSES",
    "Addition",
    "Encoder",
    "FittedFrames",
    "SingleEncoder",
    "addition_of",
    "avoid_null_prior",
    "is_fitted",
    "kind_of_encoder",
    "load_from",
    "model_of",
    "note_saved",
    "recipe_of",
    "recipes_of",
    "scoring_any_frame",
    "singles_of",
    "unfitted_copy",
    "with_model",
]

SomeEncoder = TypeVar("SomeEncoder", bound=Encoder)


def kind_of_encoder(encoder: SingleEncoder) -> str:
    """Which of `parameters.ENCODERS` an encoder is."""
    return encoder._KIND


def singles_of(encoder: Encoder) -> list[Any]:
    """The encoders of a `FeatureSet`, or else the encoder itself."""
    return list(encoder.encoders) if isinstance(encoder, FeatureSet) else [encoder]


def recipes_of(encoder: Encoder) -> RecipeSet:
    """The parameters of an encoder or a `FeatureSet` as they are now. It raises if they cannot be used."""
    return encoder._recipes()


def recipe_of(encoder: SingleEncoder) -> Recipe:
    """The one recipe of an encoder that is no `FeatureSet`."""
    return encoder._recipe()


def avoid_null_prior(encoder: Any) -> None:
    """Make the prior "auto" give 0.5 to a row that sees no label. A front's next stage would refuse a null."""
    if recipe_of(encoder).prior == "visible" and encoder.prior == "auto":
        encoder.prior = Visible(0.5)


def unfitted_copy(encoder: SomeEncoder) -> SomeEncoder:
    """An encoder with the same parameters and no fit. The two share no list or dict."""
    return copy.deepcopy(encoder._without_fit())


def is_fitted(encoder: Encoder) -> bool:
    return encoder._models is not None


def model_of(encoder: Encoder) -> ModelSet:
    """What an encoder has learned. It raises if it is not fitted."""
    return encoder._fitted()


def with_model(encoder: SomeEncoder, model: ModelSet) -> SomeEncoder:
    """A copy of an encoder that scores any frame with another model."""
    other = scoring_any_frame(encoder)
    other._models = model
    return other


def scoring_any_frame(encoder: SomeEncoder) -> SomeEncoder:
    """A copy of an encoder that does not refuse to score the frames that it was fitted on."""
    other = copy.copy(encoder)
    other._fitted_frames = FittedFrames()
    return other


def addition_of(
    encoder: Encoder, frame: Any, batch_id: str, until: Any, max_gap: Any, *, training_values: bool
) -> Addition:
    """A frame as a batch for an encoder's model. The encoder stays as it is."""
    return encoder._addition(backend_for(frame), batch_id, until, max_gap, training_values=training_values)


def note_saved(encoder: Encoder, folder: ModelFolder, version: int) -> None:
    """Tell an encoder that its fit is the newest version of a folder, so that its `save` overwrites no later one."""
    encoder._provenance = encoder._provenance.in_version(folder, version, version)
