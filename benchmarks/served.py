"""The loss in service, on a split in time: each test row gets only what a scheduled job could have given it."""

from __future__ import annotations

import itertools
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import catboost
import lightgbm
import numpy as np
import pandas as pd
from sklearn import metrics

import distenc
from benchmarks.logs import LOGS, Log
from benchmarks.results import Row

#: The half-life of recent counts, and of the recent means that are made by hand, as a share of the training period.
_RECENT = 1 / 40
_SMOOTHING_BY_HAND = 20
#: CatBoost tries these in turn, as far as its time goes.
_CATBOOST_SETTINGS = [
    {"depth": depth, "learning_rate": rate, "has_time": has_time}
    for rate, depth, has_time in itertools.product((0.1, 0.03), (6, 4, 8), (True, False))
]


def compare() -> Iterator[Row]:
    for name, read in LOGS.items():
        log = read()
        past = log.frame[log.is_training]
        start = time.monotonic()
        tuned_set = distenc.tune(_feature_set(log), past, learner=_lightgbm(log), beside=log.numbers).best
        seconds = time.monotonic() - start
        yield {
            "Table": name,
            "Loss": "log" if log.is_binary else "RMSE",
            "No encoding": _loss_of_encoder(log, None),
            "Defaults": _loss_of_encoder(log, _defaults(log)),
            "Tuned, no learner": _loss_of_encoder(log, _tuned(log)),
            "Tuned `FeatureSet`": _loss_of_encoder(log, tuned_set),
            "By hand": _loss_of_lightgbm(log, np.column_stack([one for key in log.keys for one in _by_hand(log, key)])),
            "CatBoost": _loss_of_catboost(log, seconds),
        }


def live_values() -> Iterator[Row]:
    """The same encoders under their schedule and live. The live values come from a replay through a store."""
    for name, read in LOGS.items():
        log = read()
        if log.schedule["refresh"] == "1d" and log.frame["time"].dt.time.nunique() > 1:
            live_log = replace(log, schedule={})
            row: Row = {"Table": name, "Loss": "log" if log.is_binary else "RMSE"}
            for title, make in (("Defaults", _defaults), ("Tuned", _tuned), ("`FeatureSet`", _feature_set)):
                row[f"{title}, nightly"] = _loss_of_encoder(log, make(log))
                row[f"{title}, live"] = _loss_of_lightgbm(log, _replayed(log, make(live_log)))
            yield row


def _replayed(log: Log, encoder: Any) -> Any:
    """The training values of the rows before the test period, and then what `Live` scores as each moment comes."""
    past, test = log.frame[~log.is_test], log.frame[log.is_test]
    values = list(encoder.fit_transform(past)[encoder.output_columns].to_numpy())
    with tempfile.TemporaryDirectory() as folder:
        live = distenc.Live(f"{folder}/live.db")
        live.publish(encoder)
        for _, moment in itertools.groupby(test.assign(event=test.index).to_dict("records"), lambda row: row["time"]):
            rows = list(moment)
            values += [list(scored.values()) for scored in live.score(rows)]
            live.observe(rows, event_id=[row["event"] for row in rows], batch_id="test")
    return np.array(values)


def _defaults(log: Log) -> distenc.CatBoostEncoder:
    label_time = "known" if log.has_late_labels else None
    return distenc.CatBoostEncoder(log.keys, log.target, order_by="time", label_time=label_time, **log.schedule)


def _tuned(log: Log) -> Any:
    """What `tune` makes of the defaults on the training period, without a learner."""
    return distenc.tune(_defaults(log), log.frame[log.is_training]).best


def _feature_set(log: Log) -> distenc.FeatureSet:
    """Labels, recent counts and a history: of the first number or, if there is none, of the labels."""
    recent = (log.test_start - log.frame["time"].min()) * _RECENT
    counts = distenc.CountEncoder(log.keys, order_by="time", half_life=recent, **log.schedule)
    outputs: list[Any] = ["ratio" if log.numbers else "last", "since"]
    values = log.numbers[0] if log.numbers else log.target
    history = distenc.HistoryEncoder(log.keys, values, order_by="time", outputs=outputs, **log.schedule)
    return distenc.FeatureSet([_defaults(log), counts, history])


def _by_hand(log: Log, key: Any) -> list[Any]:
    """One key's features in pandas: a mean and a recent mean, a count, the time since, and a number over its mean."""
    frame = log.frame
    category = frame.groupby(list(np.atleast_1d(key)), dropna=False).ngroup()
    everything = pd.Series(0, frame.index)
    ages = (frame["time"] - log.test_start) / (log.test_start - frame["time"].min())
    growth = 2 ** (ages / _RECENT)
    labels = pd.DataFrame({"count": 1, "sum": frame[log.target], "weight": growth, "faded": growth * frame[log.target]})
    own, overall = (_as_served(log, groups, labels, "known") for groups in (category, everything))
    means = (own["sum"] + _SMOOTHING_BY_HAND * overall["sum"] / overall["count"]) / (own["count"] + _SMOOTHING_BY_HAND)
    prior_weight = _SMOOTHING_BY_HAND * growth
    recent = (own["faded"] + prior_weight * overall["faded"] / overall["weight"]) / (own["weight"] + prior_weight)

    number = frame[log.numbers[0]] if log.numbers else pd.Series(np.nan, frame.index)
    rows = pd.DataFrame({"rows": 1, "count": number.notna() * 1, "sum": number.fillna(0)})
    earlier = _as_served(log, category, rows, "time")
    ratios = (number / (earlier["sum"] / earlier["count"])).replace([np.inf, -np.inf], np.nan)
    since = (frame["time"] - earlier["latest"]) / (log.test_start - frame["time"].min())
    return [means, recent, earlier["rows"], since, ratios]


def _as_served(log: Log, groups: Any, amounts: pd.DataFrame, since_when: str) -> pd.DataFrame:
    """For each row, the sums of its group's rows that were known at the last update, and the `latest` time of those."""
    times = log.frame["time"]
    if isinstance(log.schedule["refresh"], str):
        offset = pd.Timedelta(log.schedule.get("refresh_offset", 0))
        times = (times - offset).dt.floor(log.schedule["refresh"].replace("d", "D")) + offset
    known = log.frame[since_when].sort_values(kind="stable")
    sums = amounts.loc[known.index].groupby(groups).cumsum()
    running = sums.assign(group=groups, latest=known.astype(times.dtype))
    asking = pd.DataFrame({"update": times, "group": groups})
    served = pd.merge_asof(asking, running, left_on="update", right_on="latest", by="group", allow_exact_matches=False)
    return served.fillna(dict.fromkeys(sums, 0))


def _loss_of_encoder(log: Log, encoder: Any) -> float:
    """With a refresh, the training values of the whole log are those that would have been served."""
    if encoder is None:
        return _loss_of_lightgbm(log, np.zeros((len(log.frame), 1)))
    return _loss_of_lightgbm(log, encoder.fit_transform(log.frame)[encoder.output_columns].to_numpy())


def _lightgbm(log: Log) -> Any:
    return (lightgbm.LGBMClassifier if log.is_binary else lightgbm.LGBMRegressor)(verbose=-1)


def _loss_of_lightgbm(log: Log, encodings: Any) -> float:
    features = pd.DataFrame(np.hstack([log.frame[log.numbers].to_numpy(float), encodings.astype(float)]))
    return _loss(log, _lightgbm(log), features, log.is_training, log.is_test)


def _loss_of_catboost(log: Log, seconds: float) -> float:
    """CatBoost on the raw keys. It tries settings on the last fifth of the training rows for as long as `tune` took."""
    keys = _keys_as_text(log)
    features = keys.join(log.frame[log.numbers].astype(float))
    class_ = catboost.CatBoostClassifier if log.is_binary else catboost.CatBoostRegressor

    def model(settings: dict[str, Any]) -> Any:
        return class_(iterations=300, cat_features=list(keys), verbose=0, allow_writing_files=False, **settings)

    times = log.frame["time"]
    cut = times[log.is_training].iloc[int(0.8 * log.is_training.sum())]
    fitted, judged = (log.frame["known"] < cut).to_numpy(), log.is_training & (times >= cut).to_numpy()
    deadline = time.monotonic() + seconds
    losses: list[float] = []
    while len(losses) < len(_CATBOOST_SETTINGS) and (len(losses) < 2 or time.monotonic() < deadline):
        losses.append(_loss(log, model(_CATBOOST_SETTINGS[len(losses)]), features, fitted, judged))
    return _loss(log, model(_CATBOOST_SETTINGS[int(np.argmin(losses))]), features, log.is_training, log.is_test)


def _loss(log: Log, learner: Any, features: pd.DataFrame, train: Any, test: Any) -> float:
    labels = log.frame[log.target]
    learner.fit(features[train], labels[train])
    if log.is_binary:
        return float(metrics.log_loss(labels[test], learner.predict_proba(features[test])[:, 1]))
    return float(metrics.root_mean_squared_error(labels[test], learner.predict(features[test])))


def _keys_as_text(log: Log) -> pd.DataFrame:
    """A column for each key, also for the crosses."""
    columns = {}
    for key in log.keys:
        first, *others = (log.frame[name].map(str) for name in np.atleast_1d(key))
        columns["+".join(np.atleast_1d(key))] = first.str.cat(others, sep="+") if others else first
    return pd.DataFrame(columns).astype(object)
