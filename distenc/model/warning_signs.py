"""Warnings of settings that follow the rules, but make a feature useless without any other sign."""

from __future__ import annotations

import numpy as np

from distenc import errors
from distenc.model.overall import Overall
from distenc.spec.keys import as_written
from distenc.spec.recipe import Recipe
from distenc.spec.schemes import Folded
from distenc.stats.statistics import Statistics


def check_keys(recipe: Recipe) -> None:
    """Warn of a key whose training rows can see no label, because each category lies in one fold or at one time."""
    scheme = recipe.scheme
    for key in recipe.keys:
        if scheme.columns and set(scheme.columns) <= set(key):
            reason = "share a fold" if isinstance(scheme, Folded) else "tie"
            errors.warn(
                f"The key {as_written(key)!r} also decides the {scheme.role}, so all rows of a category {reason} "
                "and none sees a label of it. Its training values tell nothing. Drop the key, or take the "
                f"{scheme.role} from another column, such as a row id."
            )


def check_one_fold(folds: Statistics) -> None:
    """Warn if one fold has all labels. `folds` has the labels of each."""
    if (np.count_nonzero(folds.counts, axis=0) == 1).any():
        errors.warn("All labelled rows fall in one fold, so they see no label. Make the folds from more values.")


def check_order_range(overall: Overall) -> None:
    """Warn if all rows of a frame that gets ordered training values tie."""
    order_range = overall.order_range
    timing = overall.recipe.timing
    if overall.total.counts.max() <= 1:
        return
    if order_range.is_one_value:
        errors.warn(
            f"All rows tie at {order_range.first_shown}, so none sees a label. Order by a finer "
            "time, unless these rows are only the start of a schedule."
        )
    elif timing.refreshes and timing.period_start(order_range.first_time) == overall.clock:
        errors.warn(
            f"All rows lie in the period before the update at {overall.scoring_time_shown}, so none sees a label. "
            "Give a longer history, unless these rows are only the start of a schedule."
        )
