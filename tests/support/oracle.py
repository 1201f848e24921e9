"""The encoders by their definition: for every row, look at every other row. Shares no code with distenc."""

import datetime as dt
import itertools
import math
import re
import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xxhash

import distenc
from tests.support.samples import numbered

EPOCH = dt.datetime(1970, 1, 1)


def training_values(encoder, data):
    rows, may_see = _rows(data), _visibility(encoder)
    if isinstance(encoder, distenc.CountEncoder):
        return _counts(encoder, rows, rows, may_see)
    if getattr(encoder, "refresh", None):
        return _outputs(encoder, rows, rows, may_see, encoder.min_count, encoder.unseen)
    min_count = 1 if isinstance(encoder, distenc.CatBoostEncoder) else encoder.min_count
    return _outputs(encoder, rows, rows, may_see, min_count, "prior")


def scoring_values(encoder, fitted_data, data, until=None):
    if isinstance(encoder, distenc.CountEncoder):
        return _counts(encoder, _rows(fitted_data), _rows(data), None, until)
    return _outputs(encoder, _rows(fitted_data), _rows(data), None, encoder.min_count, encoder.unseen, until)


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
    return [columns] if isinstance(columns, str | distenc.Binned) else list(columns or ["position"])


def _pick(row, names):
    return [row[name] if isinstance(name, str) else _bin(row[name.name], name.edges) for name in names]


def _remembered(method):
    """The definitions ask for the same thing many times over."""

    def call(self, *arguments):
        known = vars(self).setdefault("known", {})
        if (method, arguments) not in known:
            known[method, arguments] = method(self, *arguments)
        return known[method, arguments]

    return call


def _bin(value, edges):
    return None if value is None else sum(value >= edge for edge in edges)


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
    if by is None and isinstance(encoder, distenc.CountEncoder):
        return lambda row, other: True
    if _has_times(encoder):
        return lambda row, other: _arrival(encoder, other) < _last_refresh(encoder, row[by])
    if isinstance(by, distenc.Shuffled):
        place = cached(lambda row: spark_hash(by.seed, _pick(row, by.columns)))
    else:
        place = cached(lambda row: [v.encode() if isinstance(v, str) else v for v in _pick(row, _names(by))])
    return lambda row, other: place(other) < place(row)


def _time(value):
    """A number, or for a time or a duration, its microseconds."""
    if isinstance(value, str):
        count, unit = re.fullmatch(r"([\d.]+)(\w+)", value).groups()
        value = dt.timedelta(**{{"d": "days", "h": "hours", "s": "seconds"}[unit]: float(count)})
    if isinstance(value, dt.date):
        moment = value if isinstance(value, dt.datetime) else dt.datetime.combine(value, dt.time())
        value = (moment.astimezone(dt.timezone.utc) if moment.tzinfo else moment).replace(tzinfo=None) - EPOCH
    return value // dt.timedelta(microseconds=1) if isinstance(value, dt.timedelta) else value


def _has_times(encoder):
    return any(
        getattr(encoder, name, None) is not None for name in ("label_delay", "label_time", "half_life", "refresh")
    )


def _arrival(encoder, row):
    if getattr(encoder, "label_time", None):
        return math.inf if row[encoder.label_time] is None else _time(row[encoder.label_time])
    return _time(row[encoder.order_by]) + _time(getattr(encoder, "label_delay", None) or 0)


def _last_refresh(encoder, moment):
    if not encoder.refresh:
        return _time(moment)
    offset, period = _time(encoder.refresh_offset or 0), _time(encoder.refresh)
    return offset + (_time(moment) - offset) // period * period


def _clock(encoder, fitted, until):
    """The time as of which a model scores, and whether it then has a row's label."""
    if not _has_times(encoder):
        return None, lambda row: True
    latest = max(_last_refresh(encoder, row[encoder.order_by]) for row in fitted)
    if not encoder.refresh:
        return latest, lambda row: _arrival(encoder, row) <= latest
    clock = max(latest + _time(encoder.refresh), -math.inf if until is None else _last_refresh(encoder, until))
    return clock, lambda row: _arrival(encoder, row) < clock


def _half_lives(encoder):
    given = getattr(encoder, "half_life", None)
    return [half_life and _time(half_life) for half_life in (given if isinstance(given, list) else [given])]


def _counts(encoder, fitted, rows, may_see, until=None):
    clock, _ = _clock(encoder, fitted, until)

    def value(key, kind, half_life, row):
        category = _pick(row, _names(key))
        if None in category and encoder.missing != "category":
            return 0 if encoder.missing == "prior" else math.nan
        now = _last_refresh(encoder, row[encoder.order_by]) if may_see and half_life else clock
        seen = [Label(other, 1, 1) for other in fitted if not may_see or may_see(row, other)]
        seen = _faded(encoder, half_life, seen, now)
        own = _weight([one for one in seen if _pick(one.row, _names(key)) == category])
        return own if kind == "count" else own / (_weight(seen) or 1)

    outputs = itertools.product(encoder.columns, _names(encoder.outputs), _half_lives(encoder))
    return np.array([[value(*output, row) for row in rows] for output in outputs])


def _faded(encoder, half_life, labels, now=None):
    """By default to the latest of them that has weight, which serves for any ratio."""
    if not half_life:
        return labels
    weighing = [(label, _time(label.row[encoder.order_by])) for label in labels if label.weight]
    now = max((time for _, time in weighing), default=0) if now is None else now
    faded = [Label(one.row, one.value, one.weight * 0.5 ** ((now - t) / half_life)) for one, t in weighing]
    return faded + [label for label in labels if not label.weight]


class Label(NamedTuple):
    row: dict
    value: float
    weight: float


def _channels(encoder, target, rows):
    """The target's labels as numbers: one list, or one for each class."""

    def own(given):
        return given.get(target) if isinstance(given, dict) else given

    def labels(number):
        weight = encoder.weight
        return [Label(row, number(row[target]), row[weight] if weight else 1) for row in rows]

    rows = [row for row in rows if row[target] is not None]
    classes = own(encoder.classes) or sorted({row[target] for row in rows})
    if own(encoder.target_type) != "multiclass":
        if not any(isinstance(value, str) for value in classes):
            return [labels(float)]
        classes = [own(encoder.positive) or max(classes)]
    return [labels(lambda value, counted=counted: float(value == counted)) for counted in classes]


def _outputs(encoder, fitted, rows, may_see, min_count, unseen, until=None):
    """Without `may_see`, the rows are scored, as if they came just after the last fitted one."""
    values, (clock, is_known) = {}, _clock(encoder, fitted, until)
    for row in (*fitted, *rows):
        row["categories"] = [_pick(row, _names(key)) for key in encoder.columns]
    for target in _names(encoder.target):
        channels = _channels(encoder, target, fitted)
        channels = [[one for one in labels if is_known(one.row)] for labels in channels]
        smoothing = {key: _smoothing(encoder, _names(key), channels) for key in encoder.columns}
        for at, (labels, half_life) in enumerate(itertools.product(channels, _half_lives(encoder))):
            for row in rows:
                seen = [label for label in labels if not may_see or may_see(row, label.row)]
                now = _last_refresh(encoder, row[encoder.order_by]) if may_see and clock is not None else clock
                view = _View(encoder, half_life, row, now, seen, labels, smoothing, min_count, unseen)
                for key in encoder.columns:
                    for kind in _names(encoder.outputs):
                        if not (at and kind in ("count", "share")):
                            values.setdefault((key, target, kind), {}).setdefault(at, []).append(view.value(key, kind))
    order = itertools.product(encoder.columns, _names(encoder.target), _names(encoder.outputs))
    return np.array([column for output in order for column in values.get(output, {0: []}).values()])


def _weight(labels):
    return math.fsum(label.weight for label in labels)


def _mean(labels):
    return math.fsum(label.weight * label.value for label in labels) / _weight(labels) if _weight(labels) else math.nan


def _variance(labels):
    mean = _mean(labels)
    return _mean([Label(row, (value - mean) ** 2, weight) for row, value, weight in labels])


def _log_odds(share):
    share = float(np.clip(share, 1e-6, 1 - 1e-6))
    return math.log(share / (1 - share))


@dataclass
class _View:
    """One channel, as one row sees it."""

    encoder: object
    half_life: object
    row: dict
    now: object
    seen: list
    all: list
    smoothing: dict
    min_count: int
    unseen: str

    @_remembered
    def value(self, key, kind):
        if kind in ("count", "share"):
            return len(self.own(key)) / (max(len(self.seen), 1) if kind == "share" else 1)
        if kind == "woe":
            return _log_odds(self.value(key, "mean")) - _log_odds(self.prior("mean"))
        parent, own = (
            (self.encoder.parents or {}).get(key),
            _faded(self.encoder, self.half_life, self.own(key), self.now),
        )
        prior = self.prior(kind) if parent is None else self.value(parent, kind)
        if self.is_missing(key):
            return prior if self.encoder.missing == "prior" else math.nan
        if not own and parent is None and self.unseen == "null":
            return math.nan
        if len(own) < self.min_count or not _weight(own):
            return prior
        smoothing = self.smoothing[key]
        if isinstance(smoothing, distenc.Sigmoid):
            trust = 1 / (1 + math.exp((smoothing.midpoint - _weight(own)) / smoothing.width))
        else:
            trust = _weight(own) / (_weight(own) + smoothing)
        return trust * (_mean(own) if kind == "mean" else _variance(own)) + (1 - trust) * prior

    @_remembered
    def prior(self, kind):
        prior = self.encoder.prior
        if prior == "auto":
            prior = "visible" if _has_times(self.encoder) else "mean"
        labels = _faded(self.encoder, self.half_life, self.all if prior == "mean" else self.seen)
        if kind == "variance":
            return 0 if isinstance(prior, distenc.Visible) and not _weight(labels) else _variance(labels)
        if isinstance(prior, distenc.Visible):
            return _mean(labels) if _weight(labels) else prior.fallback
        return _mean(labels) if isinstance(prior, str) else prior

    def is_missing(self, key):
        return None in _pick(self.row, _names(key)) and self.encoder.missing != "category"

    @_remembered
    def own(self, key):
        place = self.encoder.columns.index(key)
        category = self.row["categories"][place]
        return [] if self.is_missing(key) else [one for one in self.seen if one.row["categories"][place] == category]


def _smoothing(encoder, key, channels):
    if encoder.smoothing != "auto":
        return encoder.smoothing
    within = between = 0
    for labels in channels:
        groups = {}
        for label in labels:
            groups.setdefault(tuple(_pick(label.row, key)), []).append(label)
        groups = [group for group in groups.values() if _weight(group)]
        n, k, weight = sum(map(len, groups)), len(groups), _weight(labels)
        if k == 1 or k >= n:
            return weight
        within += sum(_weight(group) * _variance(group) for group in groups) / (n - k)
        between += sum(_weight(group) * (_mean(group) - _mean(labels)) ** 2 for group in groups) / (k - 1)
    typical_size = (weight - sum(_weight(group) ** 2 for group in groups) / weight) / (k - 1)
    signal = (between - within) / typical_size
    return min(max(within / signal, weight / n), weight) if signal > 0 else weight
