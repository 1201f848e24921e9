"""The encoders by their definition: for every row, look at every other row. Shares no code with distenc."""

import datetime as dt
import math
import struct
from statistics import fmean

import numpy as np
import xxhash

import distenc
from tests.engines import numbered

EPOCH = dt.datetime(1970, 1, 1)


def training_values(encoder, data):
    rows = _rows(data)
    labelled = [row for row in rows if row[encoder.target] is not None]
    may_see = _visibility(encoder)
    min_count = 1 if isinstance(encoder, distenc.CatBoostEncoder) else encoder.min_count
    visible = [[other for other in labelled if may_see(row, other)] for row in rows]
    values = []
    for key in _keys(encoder):
        smoothing = _smoothing(encoder, key, labelled)
        values.append([])
        for row, seen in zip(rows, visible, strict=True):
            prior = _prior(encoder, seen if encoder.prior == "visible" else labelled)
            values[-1].append(_value(encoder, key, row, seen, prior, smoothing, min_count, "prior"))
    return np.array(values)


def scoring_values(encoder, fitted_data, data):
    labelled = [row for row in _rows(fitted_data) if row[encoder.target] is not None]
    prior, values = _prior(encoder, labelled), []
    for key in _keys(encoder):
        settings = prior, _smoothing(encoder, key, labelled), encoder.min_count, encoder.unseen
        values.append([_value(encoder, key, row, labelled, *settings) for row in _rows(data)])
    return np.array(values)


def spark_hash(seed, values):
    state = xxhash.xxh64_intdigest(struct.pack("<q", seed), 42)
    for value in values:
        state = xxhash.xxh64_intdigest(struct.pack("<i", value is None), state)
        if value is not None:
            state = xxhash.xxh64_intdigest(_hashed_bytes(value), state)
    return state - (state >> 63 << 64)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, np.array(expected, float).reshape(np.shape(actual)), rtol=1e-12, atol=1e-10)


def _hashed_bytes(value):
    if isinstance(value, str | bytes):
        return value.encode() if isinstance(value, str) else value
    if isinstance(value, bool):
        return struct.pack("<i", value)
    if isinstance(value, dt.datetime):
        naive = value.astimezone(dt.timezone.utc).replace(tzinfo=None) if value.tzinfo else value
        return struct.pack("<q", (naive - EPOCH) // dt.timedelta(microseconds=1))
    if isinstance(value, dt.date):
        return struct.pack("<i", (value - EPOCH.date()).days)
    whole = -(2**63) <= value < 2**63 and value == int(value)
    return struct.pack("<q", int(value)) if whole else struct.pack("<d", float(value))


def _rows(data):
    rows = [{name: None if v != v else v for name, v in row.items()} for row in numbered(data).to_pylist()]
    return [{**row, "position": position} for position, row in enumerate(rows)]


def _names(columns):
    return [columns] if isinstance(columns, str) else list(columns or ["position"])


def _keys(encoder):
    return [_names(key) for key in encoder.columns]


def _pick(row, names):
    return [row[name] for name in names]


def _visibility(encoder):
    def cached(function):
        return lambda row: row["cached"] if "cached" in row else row.setdefault("cached", function(row))

    if isinstance(encoder, distenc.MeanEncoder):
        return lambda row, other: True
    if isinstance(encoder, distenc.TargetEncoder):
        if encoder.fold_column:
            return lambda row, other: row[encoder.fold_column] != other[encoder.fold_column]
        fold = cached(lambda row: spark_hash(encoder.seed, _pick(row, _names(encoder.fold_by))) % encoder.folds)
        return lambda row, other: fold(row) != fold(other)
    by = encoder.order_by
    if isinstance(by, distenc.Shuffled):
        place = cached(lambda row: spark_hash(by.seed, _pick(row, by.columns)))
    else:
        place = cached(lambda row: [v.encode() if isinstance(v, str) else v for v in _pick(row, _names(by))])
    return lambda row, other: place(other) < place(row)


def _prior(encoder, rows):
    if not isinstance(encoder.prior, str):
        return encoder.prior
    return fmean(row[encoder.target] for row in rows) if rows else math.nan


def _value(encoder, key, row, seen, prior, smoothing, min_count, unseen):
    if None in _pick(row, key) and encoder.missing != "category":
        return prior if encoder.missing == "prior" else math.nan
    labels = [other[encoder.target] for other in seen if _pick(other, key) == _pick(row, key)]
    if not labels:
        return prior if unseen == "prior" else math.nan
    if len(labels) < min_count:
        return prior
    if isinstance(smoothing, distenc.Sigmoid):
        weight = 1 / (1 + math.exp((smoothing.midpoint - len(labels)) / smoothing.width))
    else:
        weight = len(labels) / (len(labels) + smoothing)
    return weight * fmean(labels) + (1 - weight) * prior


def _smoothing(encoder, key, rows):
    if encoder.smoothing != "auto":
        return encoder.smoothing
    groups = {}
    for row in rows:
        groups.setdefault(tuple(_pick(row, key)), []).append(row[encoder.target])
    n, k, mean = len(rows), len(groups), fmean(row[encoder.target] for row in rows)
    if k in (1, n):
        return n
    within = sum((label - fmean(group)) ** 2 for group in groups.values() for label in group) / (n - k)
    between = sum(len(group) * (fmean(group) - mean) ** 2 for group in groups.values()) / (k - 1)
    typical_size = (n - sum(len(group) ** 2 for group in groups.values()) / n) / (k - 1)
    signal = (between - within) / typical_size
    return min(max(within / signal, 1), n) if signal > 0 else n
