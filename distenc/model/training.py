"""What a fit with training values gives, and what its encoding needs of the model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from distenc import errors
from distenc.errors import InvalidValueError
from distenc.model.model import Model
from distenc.model.overall import Overall
from distenc.spec.keys import FOLDS
from distenc.spec.visibility import ALL_ROWS, OtherFolds
from distenc.stats.statistics import Statistics, Table
from distenc.values.lookup import Lookup
from distenc.values.outputs import baseline_of
from distenc.values.scoring import as_columns
from distenc.values.training import TrainingRules

#: Up to this number, folds are an ordinary choice, however few the rows are.
_USUAL_FOLDS = 20
#: By a number of folds, the fewest labels that each must hold on average if there are more folds than that.
_FEWEST_LABELS_PER_FOLD = {_USUAL_FOLDS: 2, 100: 5}


class Training(NamedTuple):
    """What a fit with training values gives."""

    #: For each recipe, the model of any history and of the frame.
    models: Sequence[Model]
    #: The frame with its training values.
    encoded: Any
    #: The frame's number of rows, if the fit has counted them.
    rows: int | None = None
    #: The models of the frame alone, if they were asked for and came without another read. They lack waiting labels.
    batches: Sequence[Model] | None = None


def tallied_tables(model: Model) -> list[Table]:
    """The fitted statistics of the blueprint's `tallied_keys`, from which the scan of a later batch starts."""
    if ALL_ROWS not in model.recipe.blueprint.tallied_keys:
        return model.tables
    fields = model.recipe.shape[1]
    return [*model.tables, Statistics.of_moments((), model.overall.total.sums[None, :, :fields].copy())]


def rules_of(model: Model, history: Model | None = None, folds: Statistics | None = None) -> TrainingRules:
    """The rules for a fit's rows, given the model with them, any model before them, and the statistics of any folds.

    A batch takes the prior "mean" and the smoothing "auto" from its history, so that none of its labels moves them.
    """
    source = history or model
    by_key = [model.overall.training_rule(position, fitted) for position, fitted in enumerate(source.fitted_keys)]
    return replace(common_rules(model.overall, folds), baseline=source.overall.baseline, by_key=by_key)


def common_rules(overall: Overall, folds: Statistics | None) -> TrainingRules:
    """The rules before any key is fitted. It raises for folds that would leak."""
    blueprint = overall.recipe.blueprint
    rules = TrainingRules(blueprint, overall.baseline)
    if folds is None or not isinstance(blueprint.visibility, OtherFolds):
        return rules
    if np.any(folds.label_counts != overall.total.counts):
        raise errors.lost_file("The statistics of the folds")
    _check_not_leave_one_out(blueprint.visibility, folds)
    if (np.count_nonzero(folds.counts, axis=0) == 1).any():
        errors.warn("All labelled rows fall in one fold, so they see no label. Make the folds from more values.")
    terms = blueprint.visible_terms
    if not terms:
        return rules
    _, other_folds = blueprint.visibility.totals_and_seen(folds)
    baseline = baseline_of(blueprint, terms, folds.aggregate.channels(other_folds))
    values = as_columns(list(baseline.values()), len(folds))
    return replace(rules, fold_baselines=Lookup(FOLDS, folds.categories, values, (math.nan,) * len(terms)))


def _check_not_leave_one_out(visibility: OtherFolds, folds: Statistics) -> None:
    """Refuse folds that hold only a label or a few each. `folds` has the labels of each."""
    if visibility.seed is not None and visibility.folds <= _USUAL_FOLDS:
        return
    fold_count = np.count_nonzero(folds.counts, axis=0).max()
    label_count = folds.label_counts.max()
    has_one_each = fold_count == label_count > 2
    has_few_each = any(
        fold_count > many and label_count < fewest * fold_count for many, fewest in _FEWEST_LABELS_PER_FOLD.items()
    )
    if has_one_each or has_few_each:
        raise InvalidValueError(
            f"There are {fold_count:,} folds for {label_count:,.0f} labelled rows. That leaks as leave-one-out does: a "
            "value falls where the row's own label is high, and a tree reads the label from it. Take a few folds, such "
            "as 5. An id belongs in fold_by, not in fold_column."
        )
