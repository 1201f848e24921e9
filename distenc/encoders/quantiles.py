"""Finding the edges of `Binned(name, quantiles=n)`, from a sample that is the same on every engine."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from distenc import errors
from distenc.backends import Backend
from distenc.errors import InvalidValueError
from distenc.kernels.arrays import Floats
from distenc.spec.keys import Binned, Member, with_edges
from distenc.spec.recipe import Recipe
from distenc.spec.targets import Target
from distenc.spec.visibility import Everything

#: The quantiles are those of about this number of a column's values, or of all if it has no more.
_SAMPLED_VALUES = 200_000


def with_found_edges(backend: Backend, recipe: Recipe) -> Recipe:
    """The recipe, with the edges that a frame gives each member that asks for quantiles."""
    found: dict[Member, Member] = {
        member: with_edges(member, _edges(_sampled_values(backend, recipe, member), member.quantiles))
        for member in recipe.members
        if isinstance(member, Binned) and member.quantiles
    }
    if not found:
        return recipe
    return replace(recipe, keys=tuple(tuple(found.get(member, member) for member in key) for key in recipe.keys))


def _sampled_values(backend: Backend, recipe: Recipe, member: Binned) -> Floats:
    """Some values of a column, sorted. An engine samples labels, so the column takes the place of the target."""
    name = member.name
    one_column = replace(
        recipe,
        keys=((Binned(name, [0]),),),
        parent_positions=(None,),
        targets=(Target(name),),
        values=(),
        visibility=Everything(),
        kinds=("mean",),
        smoothing=0.0,
        weight=None,
    )
    unusable = InvalidValueError(
        f"Column {name!r} needs some values, and no infinite one, for its quantiles. Give its bins edges instead."
    )
    try:
        values = np.sort(backend.sample(one_column, _SAMPLED_VALUES).labels[:, 0])
    except InvalidValueError as error:
        if str(error) == errors.infinite_target(name):
            raise unusable from error
        raise
    if not len(values) or np.isinf(values).any():
        raise unusable
    return values


def _edges(values: Floats, quantiles: int) -> list[float]:
    """The inner edges of bins with about as many of these sorted values each.

    A bin holds its left edge. So a value that fills a bin by itself gets the next value as an edge too, which ends it.
    """
    left_ends, uses = np.unique(np.quantile(values, np.arange(quantiles) / quantiles), return_counts=True)
    heavy_values = left_ends[uses > 1]
    positions_after = np.searchsorted(values, heavy_values, "right")
    next_values = values[positions_after[positions_after < len(values)]]
    least, *edges = np.union1d(left_ends, next_values).tolist()
    return edges or [least]  # no value lies below the least, so it is an edge only if there is no other
