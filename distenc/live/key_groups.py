"""Keys whose terms have the same formulas, so that NumPy works out all of them in one go."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from distenc.model.model import Model
from distenc.stats.sigmoid import Sigmoid
from distenc.values.outputs import Rule


class KeyGroup(NamedTuple):
    """Some keys of one encoder."""

    positions: NDArray[np.intp]
    #: Each channel's smoothing is a `Sigmoid`, or has a number for each key.
    rule: Rule
    #: By term and key, the place among the terms of all keys.
    term_places: NDArray[np.intp]


def key_groups(model: Model) -> list[KeyGroup]:
    """All keys of a model, in as few groups as their rules allow."""
    rules = [model.scoring(position).rule for position in range(len(model.recipe.keys))]
    positions_by_form: dict[Hashable, list[int]] = {}
    for position, rule in enumerate(rules):
        sigmoids = tuple(smoothing if isinstance(smoothing, Sigmoid) else None for smoothing in rule.smoothing)
        positions_by_form.setdefault((tuple(rule.terms), sigmoids), []).append(position)
    return [_group(model, positions, [rules[one] for one in positions]) for positions in positions_by_form.values()]


def _group(model: Model, positions: Sequence[int], rules: Sequence[Rule]) -> KeyGroup:
    recipe = model.recipe
    by_channel = zip(*(rule.smoothing for rule in rules), strict=True)
    rule = replace(
        rules[0],
        smoothing=[by_key[0] if isinstance(by_key[0], Sigmoid) else np.array(by_key) for by_key in by_channel],
        min_count=recipe.training_min_count,  # the training values are what a learner knows
        nulls_unseen=recipe.unseen == "null",
    )
    first_terms = [recipe.layout.term_slices[position].start for position in positions]
    return KeyGroup(np.array(positions), rule, np.add.outer(np.arange(len(rule.terms)), first_terms))
