"""What a search may choose, and the encoder that a choice stands for."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

from distenc import internal
from distenc.encoders.feature_sets import FeatureSet
from distenc.internal import Encoder
from distenc.spec.durations import Duration
from distenc.spec.keys import as_written
from distenc.tuning.backtest import Setting


class Selection(NamedTuple):
    """Some features. A selection without any is no encoding."""

    #: At most one for each key. Such a key has all the outputs that its encoder asks for.
    settings: tuple[Setting, ...] = ()
    #: Further means of some keys, under a second half-life.
    second_means: tuple[Setting, ...] = ()
    #: The numbers of the encoders that are taken as the user gave them.
    unchanged: tuple[int, ...] = ()


def as_encoder(selection: Selection, given: Encoder) -> Any:
    """The unfitted encoder of a selection from a given one, or None if the selection is empty.

    An encoder has one half-life for all its keys, so keys that differ in theirs make a `FeatureSet`.
    """
    encoders = []
    for number, single in enumerate(internal.singles_of(given)):
        if number in selection.unchanged:
            encoders.append(internal.unfitted_copy(single))
        for half_life, settings in _by_half_life(selection.settings, number).items():
            encoders.append(_with_settings(single, half_life, settings))
        for half_life, settings in _by_half_life(selection.second_means, number).items():
            second = _with_settings(single, half_life, settings)
            second.outputs = "mean"
            second.prefix += f"hl_{half_life or 'none'}_"
            encoders.append(second)
    if not encoders:
        return None
    _set_names_apart(encoders)
    return FeatureSet(encoders) if isinstance(given, FeatureSet) or len(encoders) > 1 else encoders[0]


def _set_names_apart(encoders: list[Any]) -> None:
    """Add its place to the prefix of each encoder that would repeat an output, as when it has lost its half-lives."""
    taken: set[str] = set()
    for place, encoder in enumerate(encoders):
        while taken.intersection(internal.recipe_of(encoder).outputs):
            encoder.prefix += f"{place}_"
        taken.update(internal.recipe_of(encoder).outputs)


def _by_half_life(settings: tuple[Setting, ...], number: int) -> dict[Duration | None, list[Setting]]:
    """The settings of one encoder's keys, in groups."""
    groups = defaultdict(list)
    for setting in settings:
        if setting.number == number:
            groups[setting.half_life].append(setting)
    return groups


def _with_settings(single: Any, half_life: Duration | None, settings: list[Setting]) -> Any:
    """A copy of an encoder with only the keys of some settings, which share a half-life."""
    keys = internal.recipe_of(single).keys
    smoothing = {as_written(keys[setting.position]): setting.smoothing for setting in settings}
    encoder = internal.unfitted_copy(single)
    encoder.columns = list(smoothing)
    encoder.smoothing = smoothing if len(set(smoothing.values())) > 1 else settings[0].smoothing
    if hasattr(encoder, "half_life"):
        encoder.half_life = half_life
    if half_life is not None and encoder.prior == "mean":  # the latest few labels would then be most of it
        encoder.prior = "auto"
    return encoder
