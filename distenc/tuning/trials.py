"""A learner's choice among the finalists. It is fitted on earlier rows of a backtest, and tested on later ones.

That shows what no single column does: how the keys work together, and beside the user's other columns.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import base, dummy

from distenc.errors import InvalidTypeError, InvalidValueError
from distenc.kernels.arrays import Floats
from distenc.tuning.backtest import JUDGED_OUTPUTS, Backtest
from distenc.tuning.candidates import Candidate, best_of_each_key
from distenc.tuning.selections import Selection

#: A finalist takes the lead only if it lowers the loss by this fraction, so that chance alone adds no feature.
_LEAST_GAIN = 0.001
_LEAST_PROBABILITY = 1e-15


class Trial(NamedTuple):
    """How a learner did with one finalist."""

    finalist: str
    #: The log loss of a classifier, and else the root of the mean squared error.
    loss: float
    selection: Selection


def check_learner(learner: Any) -> None:
    """Refuse what is no scikit-learn regressor, and no classifier with probabilities."""
    if isinstance(learner, type) or not all(hasattr(learner, method) for method in ("fit", "predict", "get_params")):
        raise InvalidTypeError(f"learner must be a scikit-learn estimator, such as LGBMRegressor(), not {learner!r}.")
    if base.is_classifier(learner) and not hasattr(learner, "predict_proba"):
        raise InvalidTypeError(f"{type(learner).__name__} has no predict_proba, which the log loss needs.")


class Trials:
    """The trials of one learner on one backtest."""

    def __init__(self, backtest: Backtest, learner: Any, say: Callable[[str], None]) -> None:
        self._backtest = backtest
        self._learner = learner
        self._say = say
        self._classifies = base.is_classifier(learner)
        self._labels = self._checked_labels()
        self._beside = _as_features(backtest)
        self._splits = [split for split in backtest.splits if len(np.unique(self._labels[split.train])) > 1]
        if not self._splits:
            raise InvalidValueError("There are too few labelled rows to fit the learner on some and test it on others.")
        #: Those that have run. The first is of no encoding.
        self.done: list[Trial] = []

    def best(self, candidates: Sequence[Candidate]) -> Selection:
        """Try the finalists that follow from some candidates, and give the one with the least loss."""
        backtest = self._backtest
        everything = tuple(range(len(backtest.recipes)))
        untuned = tuple(number for number in everything if number not in backtest.probes)
        by_half_life = {
            half_life: tuple(best_of_each_key(one for one in candidates if one.setting.half_life == half_life))
            for half_life in dict.fromkeys(candidate.setting.half_life for candidate in candidates)
        }
        without_encoding = self._trial("no encoding", Selection())
        as_given = self._trial("as given", Selection(unchanged=everything))

        lead = self._trial("each key's best", Selection(tuple(best_of_each_key(candidates)), (), untuned))
        for half_life, settings in by_half_life.items():
            lead = _leader(lead, self._trial(f"half-life {half_life or 'none'}", Selection(settings, (), untuned)))
        first = lead
        for half_life, settings in by_half_life.items():
            second_means = tuple(setting for setting in settings if setting not in first.selection.settings)
            name = f"{first.finalist}, and {half_life or 'none'}"
            lead = _leader(lead, self._trial(name, first.selection._replace(second_means=second_means)))
        for number in untuned:
            others = tuple(other for other in lead.selection.unchanged if other != number)
            name = f"{lead.finalist}, without encoder {number}"
            lead = _leader(lead, self._trial(name, lead.selection._replace(unchanged=others)))
        return _leader(_leader(without_encoding, lead), as_given).selection

    def _trial(self, finalist: str, selection: Selection) -> Trial:
        """The trial of a selection. It runs only if no earlier one had the same."""
        for trial in self.done:
            if trial.selection == selection:
                return trial
        named = {f"encoding_{place}": column for place, column in enumerate(self._columns(selection))}
        features = self._beside.assign(**named)
        weights = self._backtest.labels.weights
        losses = np.concatenate([self._losses(features, train, test) for train, test in self._splits])
        tested_weights = np.concatenate([weights[test] for _, test in self._splits]) if len(weights) else None
        mean = float(np.average(losses, weights=tested_weights))
        self.done.append(Trial(finalist, mean if self._classifies else math.sqrt(mean), selection))
        self._say(f"the learner's loss is {self.done[-1].loss:.5g} with: {finalist}")
        return self.done[-1]

    def _columns(self, selection: Selection) -> Iterator[Floats]:
        """The features of a selection. A key's other outputs than the mean stay as the given encoder has them."""
        backtest = self._backtest
        recipes = backtest.recipes.recipes
        for number in selection.unchanged:
            yield from (backtest.outputs[name] for name in recipes[number].outputs)
        for setting in (*selection.settings, *selection.second_means):
            yield from backtest.values(setting)
        for setting in selection.settings:
            recipe = recipes[setting.number]
            by_output = zip(recipe.outputs_of(recipe.keys[setting.position]), recipe.layout.outputs, strict=True)
            yield from (backtest.outputs[name] for name, (kind, _) in by_output if kind not in JUDGED_OUTPUTS)

    def _losses(self, features: pd.DataFrame, train: NDArray[np.bool_], test: NDArray[np.bool_]) -> Floats:
        """Each tested row's log loss or squared error."""
        learner = base.clone(self._learner)
        if not len(features.columns):
            learner = dummy.DummyClassifier() if self._classifies else dummy.DummyRegressor()
        weights = self._backtest.labels.weights
        weighing = {"sample_weight": weights[train]} if len(weights) else {}
        try:
            learner.fit(features[train], self._labels[train], **weighing)
        except (TypeError, ValueError) as error:
            given = ["the encodings, which may have nulls", *weighing]
            given += [f"{name!r} ({type_})" for name, type_ in self._beside.dtypes.items()]
            raise InvalidValueError(
                f"The learner {type(learner).__name__} must take {'; '.join(given)}. But it failed: {error}"
            ) from error
        if not self._classifies:
            return np.square(np.ravel(learner.predict(features[test])) - self._labels[test])
        is_own_class = self._labels[test][:, None] == learner.classes_
        probabilities = np.sum(learner.predict_proba(features[test]) * is_own_class, axis=1)
        return -np.log(np.maximum(probabilities, _LEAST_PROBABILITY))

    def _checked_labels(self) -> NDArray[Any]:
        """The labels as the learner takes them: numbers, or the number of each row's class."""
        target = self._backtest.lead_probe.targets[0]
        values = self._backtest.labels.values
        if target.is_multiclass and not self._classifies:
            raise InvalidTypeError(f"The target {target.name!r} is multiclass, so the learner must be a classifier.")
        if target.is_multiclass:
            return np.asarray(values.argmax(axis=1))
        if self._classifies and not np.isin(values, (0, 1)).all():
            raise InvalidTypeError(
                f"The learner is a classifier, but the target {target.name!r} holds numbers other than 0 and 1. Take a "
                "regressor, or pass target_type='multiclass'."
            )
        return values[:, 0].astype(np.int64 if self._classifies else np.float64)


def _leader(lead: Trial, challenger: Trial) -> Trial:
    return challenger if challenger.loss < lead.loss * (1 - _LEAST_GAIN) else lead


def _as_features(backtest: Backtest) -> pd.DataFrame:
    """The columns that the learner gets beside the encodings. Text becomes categorical."""
    columns = {
        name: backtest.rows.read(name).to_pandas(strings_to_categorical=True) for name in backtest.recipes.beside
    }
    return pd.DataFrame(columns, index=pd.RangeIndex(backtest.rows.size))
