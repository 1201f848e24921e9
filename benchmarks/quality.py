"""How well learners do on the encoded keys alone, with one recipe for every table."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import catboost
import lightgbm
import numpy as np
from sklearn import linear_model, metrics, model_selection, pipeline, preprocessing

import distenc
from benchmarks.results import Row
from benchmarks.tables import TABLES, Table

#: No constant in distenc was chosen on these splits.
SEEDS = (0, 1, 2)

#: From a table's training and test rows to the features of each.
Encode = Callable[[Table, Table], Sequence[Any]]
#: From the training rows, their features and the test rows' features to predictions.
Learn = Callable[[Table, Any, Any], Any]


def recommended(train: Table, test: Table) -> list[Any]:
    keys = train.columns + distenc.suggest_crosses(train.frame, train.columns, train.target)
    return _encoded(distenc.TargetEncoder(keys, train.target, fold_by="id", outputs=["mean", "share"]), train, test)


def means_only(train: Table, test: Table) -> list[Any]:
    return _encoded(distenc.TargetEncoder(train.columns, train.target, fold_by="id"), train, test)


def with_sklearn(train: Table, test: Table) -> list[Any]:
    folds = (model_selection.StratifiedKFold if train.is_binary else model_selection.KFold)(
        5, shuffle=True, random_state=0
    )
    encoder = preprocessing.TargetEncoder(target_type="binary" if train.is_binary else "continuous", cv=folds)
    training, testing = raw(train, test)
    return [encoder.fit_transform(training, train.labels), encoder.transform(testing)]


def raw(train: Table, test: Table) -> list[Any]:
    return [part.frame[part.columns].astype(object).map(str) for part in (train, test)]


def with_lightgbm(train: Table, features: Any, scored: Any) -> Any:
    settings = {"learning_rate": 0.05, "min_data_in_leaf": 50, "feature_fraction": 0.5, "verbose": -1, "seed": 0}
    settings_of_table = {**settings, "objective": "binary" if train.is_binary else "regression"}
    return lightgbm.train(settings_of_table, lightgbm.Dataset(features, train.labels), 200).predict(scored)


def with_catboost(train: Table, features: Any, scored: Any) -> Any:
    class_ = catboost.CatBoostClassifier if train.is_binary else catboost.CatBoostRegressor
    model = class_(iterations=300, learning_rate=0.1, cat_features=train.columns, verbose=0, allow_writing_files=False)
    return _predicted(model, train, features, scored)


def with_linear_model(train: Table, features: Any, scored: Any) -> Any:
    model = linear_model.LogisticRegression(max_iter=1000) if train.is_binary else linear_model.Ridge()
    return _predicted(pipeline.make_pipeline(preprocessing.StandardScaler(), model), train, features, scored)


def loss(rows: Table, predictions: Any) -> float:
    return (metrics.log_loss if rows.is_binary else metrics.root_mean_squared_error)(rows.labels, predictions)


SIDES: dict[str, tuple[Encode, Learn]] = {
    "LightGBM, distenc": (recommended, with_lightgbm),
    "LightGBM, distenc's means alone": (means_only, with_lightgbm),
    "LightGBM, scikit-learn": (with_sklearn, with_lightgbm),
    "CatBoost, raw keys": (raw, with_catboost),
    "Linear, distenc": (recommended, with_linear_model),
    "Linear, scikit-learn": (with_sklearn, with_linear_model),
}


def quality() -> Iterator[Row]:
    for name, read in TABLES.items():
        try:
            table = read()
        except FileNotFoundError as error:
            print(f"{name} is left out: there is no {error.filename}", file=sys.stderr)
            continue
        splits = list(map(table.split, SEEDS))
        losses = (
            np.mean([loss(test, learn(train, *encode(train, test))) for train, test in splits])
            for encode, learn in SIDES.values()
        )
        yield {"Table": name, "Loss": "log" if table.is_binary else "RMSE", **dict(zip(SIDES, losses, strict=True))}


def unique_ids() -> Iterator[Row]:
    """A learner's AUC on a key that tells nothing of a new row. 0.5 is chance."""
    flights = TABLES["flights"]()
    late = flights.frame.assign(arr_delay=(flights.labels > 15).astype(int))
    train, test = replace(flights, frame=late, columns=["id"]).split(SEEDS[0])

    def by(encoder: Any) -> Encode:
        return lambda train, test: _encoded(encoder, train, test)

    def leave_one_out(train: Table, test: Table) -> list[Any]:
        """With a unique id, a row's other rows are those of the prior."""
        others = (train.labels.sum() - train.labels) / (len(train.frame) - 1)
        return [others.to_frame().to_numpy(), np.full((len(test.frame), 1), train.labels.mean())]

    sides = {
        "`TargetEncoder`, with its share": recommended,
        "`CatBoostEncoder`": by(distenc.CatBoostEncoder(["id"], train.target, order_by=distenc.Shuffled("id"))),
        "`MeanEncoder`": by(distenc.MeanEncoder(["id"], train.target)),
        "Leave-one-out": leave_one_out,
    }
    for name, encode in sides.items():
        training, testing = encode(train, test)
        yield {
            "Encoding of the id": name,
            "Training": metrics.roc_auc_score(train.labels, with_lightgbm(train, training, training)),
            "Test": metrics.roc_auc_score(test.labels, with_lightgbm(train, training, testing)),
        }


def _encoded(encoder: Any, train: Table, test: Table) -> list[Any]:
    frames = encoder.fit_transform(train.frame), encoder.transform(test.frame)
    return [frame[encoder.output_columns].to_numpy() for frame in frames]


def _predicted(model: Any, train: Table, features: Any, scored: Any) -> Any:
    model.fit(features, train.labels)
    return model.predict_proba(scored)[:, 1] if train.is_binary else model.predict(scored)
