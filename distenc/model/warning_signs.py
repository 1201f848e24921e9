"""Warnings of settings that follow the rules, but make a feature useless or misleading without any other sign."""

from __future__ import annotations

from distenc import errors
from distenc.model.overall import Overall
from distenc.spec.keys import as_written
from distenc.spec.recipe import Recipe
from distenc.spec.schemes import Folded
from distenc.stats.statistics import Statistics

#: Up to so many hashed folds are an ordinary choice, however few the rows are.
_USUAL_FOLDS = 20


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


def check_folds(scheme: Folded, folds: Statistics) -> None:
    """Warn of too few folds, and of too many. `folds` has the labels of each."""
    used = (folds.counts > 0).sum(axis=0)
    if (used == 1).any():
        errors.warn("All labelled rows fall in one fold, so they see no label. Make the folds from more values.")
    elif scheme.seed is None or scheme.folds > _USUAL_FOLDS:
        rows = folds.counts.sum(axis=0).max()
        if used.max() > rows / 2:
            errors.warn(
                f"There are {used.max():,} folds for {rows:,.0f} labelled rows. With a fold for every row, a value "
                "falls where the row's own label is high, and a tree learns the label from that. Take a few folds: "
                "an id belongs in fold_by, not in fold_column."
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


def check_dropped_labels(recipe: Recipe, count: int) -> None:
    """Warn of labels that are left out because their `label_time` is null."""
    if count:
        labels = "1 label is" if count == 1 else f"{count:,} labels are"
        errors.warn(
            f"{labels} left out, because the label_time column {recipe.timing.label_time!r} is null there. If only "
            "one outcome has a time, the model learns only that one. Give every known label its time, and set the "
            "target to null where it is not known yet."
        )
