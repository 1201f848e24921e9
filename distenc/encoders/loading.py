"""Making an encoder of a saved model."""

from __future__ import annotations

import os

from distenc.encoders.classes import AnyEncoder, encoder_of
from distenc.encoders.feature_sets import FeatureSet
from distenc.storage.model_folders import ModelFolder
from distenc.storage.saving import Provenance


def load(path: str | os.PathLike[str], *, version: int | None = None) -> AnyEncoder | FeatureSet:
    """Read an encoder or a `FeatureSet` that `save` wrote. It scores on any engine, and loading needs none.

    Parameters
    ----------
    path : str or path
        The model's folder: a local path or any fsspec URL.
    version : int, optional
        Which save to read, counted from 1. By default the newest.

    Examples
    --------
    >>> import distenc, pandas as pd
    >>> frame = pd.DataFrame({"k": ["a", "b"], "y": [1, 0]})
    >>> distenc.MeanEncoder(["k"], "y").fit(frame).save("memory://models/example")
    >>> distenc.load("memory://models/example")
    MeanEncoder(columns=['k'], target='y')
    """
    return load_from(ModelFolder.of(path), version)


def load_from(folder: ModelFolder, version: int | None = None) -> AnyEncoder | FeatureSet:
    """The encoder whose parameters and fit are those of a saved version, by default the newest."""
    newest = folder.choose()
    chosen = newest if version is None else folder.choose(version)
    model = folder.load(chosen)
    encoders = list(map(encoder_of, model.recipes))
    encoder = FeatureSet(encoders) if model.is_feature_set else encoders[0]
    encoder._models = model
    encoder._provenance = Provenance().in_version(folder, chosen, newest)
    return encoder
