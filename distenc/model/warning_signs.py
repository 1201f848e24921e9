"""Warnings of settings that follow the rules, but make a feature useless without any other sign."""

from __future__ import annotations

from distenc import errors
from distenc.model.overall import Overall
from distenc.spec.keys import as_written
from distenc.spec.recipe import Recipe
from distenc.spec.visibility import OtherFolds


def check_keys(recipe: Recipe) -> None:
    """Warn of a key whose training rows can see no label, because each category lies in one fold or at one time."""
    visibility = recipe.visibility
    for key in recipe.keys:
        if visibility.columns and set(visibility.columns) <= set(key):
            reason = "share a fold" if isinstance(visibility, OtherFolds) else "tie"
            errors.warn(
                f"The key {as_written(key)!r} also decides the {visibility.role}, so all rows of a category {reason} "
                "and none sees a label of it. Its training values tell nothing. Drop the key, or take the "
                f"{visibility.role} from another column, such as a row id."
            )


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
