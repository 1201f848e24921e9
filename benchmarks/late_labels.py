"""What it costs to ignore that a flight's delay is known only on arrival."""

from __future__ import annotations

from collections.abc import Iterator

import pandas as pd

import distenc
from benchmarks.quality import loss, with_lightgbm
from benchmarks.results import Row
from benchmarks.tables import Table, departures

_HALF_LIVES = [None, "30d", "7d", "1d", "6h", "2h", "30min"]
_KEYS = ["tailnum", "flight", "dest", "carrier", "origin"]
_WAYS = [
    "Arrival ignored, offline",
    "Arrival ignored, in service",
    "With `label_time`, offline and in service",
    "With `label_time`, updated nightly",
]


def compare() -> Iterator[Row]:
    flights = departures()
    for half_life in _HALF_LIVES:
        yield {"Half-life": half_life or "none", **dict(zip(_WAYS, _losses(flights, half_life), strict=True))}


def _losses(flights: pd.DataFrame, half_life: str | None) -> list[float]:
    """The loss in each of `_WAYS`. In service a flight gets only labels that have arrived, whatever was trained on."""
    is_test = flights["month"] > 10
    hasty, patient = (_outputs(_encoder(known, half_life).fit_transform(flights)) for known in (None, "lands"))
    nightly = _nightly(_encoder("lands", half_life).fit(flights[~is_test]), flights[is_test])
    train, test = (Table(flights[rows], _KEYS, "arr_delay") for rows in (~is_test, is_test))
    pairs = [(hasty, hasty[is_test]), (hasty, patient[is_test]), (patient, patient[is_test]), (patient, nightly)]
    return [loss(test, with_lightgbm(train, trained[~is_test], served)) for trained, served in pairs]


def _nightly(encoder: distenc.CatBoostEncoder, flights: pd.DataFrame) -> pd.DataFrame:
    """Each day is scored by the model of the night before, and then added to it."""
    days = []
    for _, rows in flights.groupby(["month", "day"]):
        days.append(_outputs(encoder.transform(rows)))
        encoder.partial_fit(rows)
    return pd.concat(days).loc[flights.index]


def _encoder(label_time: str | None, half_life: str | None) -> distenc.CatBoostEncoder:
    return distenc.CatBoostEncoder(
        _KEYS,
        "arr_delay",
        order_by="departs",
        label_time=label_time,
        half_life=half_life,
        prior="visible",
        smoothing=10,
    )


def _outputs(encoded: pd.DataFrame) -> pd.DataFrame:
    return encoded[[f"{key}_te" for key in _KEYS]]
