"""A `HistoryEncoder` by its definition, and random ones. Like `oracle`, it shares no code with distenc."""

import datetime as dt
import math

import numpy as np

import distenc
from tests.support import oracle, samples
from tests.support.oracle import Label

OUTPUTS = ["sum", "mean", "std", "ratio", "last", "since"]
SETTINGS = {
    "plain": {},
    "one-value": {"values": "y", "outputs": ["since", "mean"], "missing": "prior"},
    "without-time": {"order_by": ["day", "user"], "outputs": OUTPUTS[:4], "missing": "null"},
    "fading": {"half_life": 4.5},
    "half-lives": {"half_life": [None, 10, 0.01], "outputs": ["sum", "ratio"]},
    "refresh": {"refresh": 6},
    "refresh-half-lives": {"refresh": 2.5, "refresh_offset": 0.75, "half_life": [3, None]},
}


def encoder(name, **given):
    settings = {"columns": samples.KEYS[1:4], "values": ["y", "age"], "order_by": "t", "outputs": OUTPUTS}
    return distenc.HistoryEncoder(**settings | SETTINGS[name] | given)


def training_values(encoder, data):
    rows = oracle._rows(data)
    return _values(encoder, rows, rows, oracle._visibility(encoder), None)


def scoring_values(encoder, fitted_data, data, until=None):
    fitted = oracle._rows(fitted_data)
    return _values(encoder, fitted, oracle._rows(data), lambda *_: True, oracle._clock(encoder, fitted, until)[0])


def _values(encoder, fitted, rows, may_see, clock):
    names, kinds = oracle._names(encoder.values), oracle._names(encoder.outputs)
    columns = []
    for key in map(oracle._names, encoder.columns):
        seen_by_row = [_seen(encoder, key, row, fitted, may_see) for row in rows]
        for name in names:
            for kind in kinds if name == names[-1] else [kind for kind in kinds if kind != "since"]:
                for half_life in [None] if kind in ("last", "since") else oracle._half_lives(encoder):
                    by_row = zip(rows, seen_by_row, strict=True)
                    columns.append([_value(encoder, kind, name, half_life, *pair, clock) for pair in by_row])
    return np.array(columns)


def _seen(encoder, key, row, fitted, may_see):
    """The rows of its category that a row sees. None if all its outputs are null."""
    category = oracle._pick(row, key)
    if None in category and encoder.missing != "category":
        return [] if encoder.missing == "prior" else None
    return [other for other in fitted if oracle._pick(other, key) == category and may_see(row, other)]


def _value(encoder, kind, name, half_life, row, seen, clock):
    def time(of):
        return oracle._time(of[encoder.order_by])

    if seen is None:
        return math.nan
    if kind == "since":
        if not seen or row[encoder.order_by] is None or time(row) <= max(map(time, seen)):
            return math.nan
        return (time(row) - max(map(time, seen))) / (1e6 if isinstance(row[encoder.order_by], dt.date) else 1)
    labels = [Label(other, float(other[name]), 1) for other in seen if other[name] is not None]
    if kind == "sum":
        now = oracle._last_refresh(encoder, row[encoder.order_by]) if half_life and clock is None else clock
        return math.fsum(one.value * one.weight for one in oracle._faded(encoder, half_life, labels, now))
    if kind == "last":
        latest = max((time(one.row) for one in labels), default=None)
        return oracle._mean([one for one in labels if time(one.row) == latest])
    faded = oracle._faded(encoder, half_life, labels)
    if kind == "std":
        return math.sqrt(oracle._variance(faded)) if len(labels) > 1 else math.nan
    mean = oracle._mean(faded)
    if kind == "mean":
        return mean
    has_ratio = row[name] is not None and abs(row[name]) < abs(mean) * 1e12
    return row[name] / mean if has_ratio else math.nan
